package wirein

import (
	"errors"
	"time"

	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/stages/ingest"
)

const (
	// frameTime is how long a producer may take to send one frame.
	frameTime = 30 * time.Second
	// silenceTime is how long it may then be silent, if it was kept waiting for memory.
	silenceTime   = 2 * time.Second
	sweepInterval = time.Second
)

var errSlowFrame = errors.New("it took over 30 s to send one frame")

// shard is what the connections of one shard share. It belongs to the goroutine
// of that shard's queue.
type shard struct {
	*ingest.Source
	server *Server
	conns  map[*conn]struct{} // those that have not hung up

	sweepDue, stopped bool
}

func newShard(server *Server, source *ingest.Source) *shard {
	return &shard{Source: source, server: server, conns: map[*conn]struct{}{}}
}

// clock stands still while a slow pipeline keeps the queue from reading, so that a
// producer is not blamed for that time.
func (s *shard) clock() stages.Instant { return s.Now - stages.Instant(s.Away) }

func (s *shard) stop(batch *stages.Batch) {
	s.stopped = true
	for c := range s.conns {
		c.hangUp(batch)
	}
}

// scheduleSweep is called when a frame is left unfinished, so that an idle shard
// needs no timer.
func (s *shard) scheduleSweep() {
	if !s.sweepDue {
		s.sweepDue = true
		time.AfterFunc(sweepInterval, func() { s.Post(s.sweep) })
	}
}

// sweep hangs up on producers that take too long over a frame.
func (s *shard) sweep(batch *stages.Batch) {
	s.sweepDue = false
	for c := range s.conns {
		switch {
		case len(c.partial) == 0:
		case c.state == reading && c.isTooSlow():
			s.server.countDropped("slow_frame", errSlowFrame)
			c.hangUp(batch)
		default:
			s.scheduleSweep()
		}
	}
}
