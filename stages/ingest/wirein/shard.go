package wirein

import (
	"errors"
	"time"

	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/stages/ingest"
)

const (
	// frameTime is how long a producer may take to send one frame.
	frameTime     = 30 * time.Second
	sweepInterval = time.Second
)

var errSlowFrame = errors.New("it took over 30 s to send one frame")

// shard is what the connections of one shard share. It belongs to the goroutine
// of that shard's queue.
type shard struct {
	*ingest.Source
	server  *Server
	conns   map[*conn]struct{} // those that have not hung up
	scratch []byte             // every small frame is read through it
	memory  frameMemory

	sweepDue, stopped bool
}

func newShard(server *Server, source *ingest.Source) *shard {
	return &shard{Source: source, server: server, conns: map[*conn]struct{}{}, scratch: make([]byte, smallFrame), memory: newFrameMemory()}
}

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
		case c.state != owedTooMuch && c.frameAge() > frameTime:
			s.server.countDropped("slow_frame", errSlowFrame)
			c.hangUp(batch)
		default:
			s.scheduleSweep()
		}
	}
}

// releaseMemory ends a connection's unfinished frame, and resumes those that
// waited for its memory.
func (s *shard) releaseMemory(batch *stages.Batch, c *conn) {
	s.memory.release(c)
	for next := s.memory.nextGranted(); next != nil; next = s.memory.nextGranted() {
		next.resume(batch)
	}
}
