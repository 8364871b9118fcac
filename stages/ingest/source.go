package ingest

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-buffer/penstock/platform/socket"
	"github.com/penstock-buffer/penstock/stages"
)

const (
	// maxPolls bounds how often one Fill looks for connections that are ready.
	maxPolls = 8
	// awayTime is longer than a healthy pipeline keeps the queue from reading.
	awayTime = 10 * time.Millisecond
)

// Conn is a connection that the queue's goroutine reads.
type Conn interface {
	// Read adds the requests that have arrived, until the batch's Size reaches
	// limit. It must not block.
	Read(batch *stages.Batch, limit int)
}

// Source gathers one shard's requests for its queue. Any goroutine may call Post,
// Wake and Refusal. All else belongs to the queue's goroutine.
type Source struct {
	// Poller reports the tokens of connections that can be read.
	Poller *socket.Poller
	// Refusal returns why the shard takes no pushes for now, or nil.
	Refusal func() error
	// Stalled says that pushes are refused because a stage or the disk has hung.
	Stalled atomic.Bool
	// Now is when the current Fill began to read.
	Now stages.Instant
	// Away is the total time in which a slow pipeline kept the queue from
	// reading. A transport should not hold it against a producer.
	Away time.Duration

	conns       []Conn // by token
	freeTokens  []int32
	ready       []int32
	readyDone   int // how many of ready have been read
	submissions []*submission
	lastFillEnd stages.Instant

	mu       sync.Mutex
	posted   []func(*stages.Batch)
	stopping bool
}

// NewSource returns a source that has no connections yet.
func NewSource(poller *socket.Poller, refusal func() error) *Source {
	return &Source{Poller: poller, Refusal: refusal}
}

// Post has the queue's goroutine run a function on the batch that it is filling.
// It reports false if the source has stopped.
func (s *Source) Post(run func(*stages.Batch)) bool {
	defer s.Wake()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopping {
		s.posted = append(s.posted, run)
	}
	return !s.stopping
}

func (s *Source) stop() {
	defer s.Wake()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
}

func (s *Source) isStopping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopping
}

// Register returns the token under which the connection's link is to be watched.
func (s *Source) Register(conn Conn) (token int32) {
	if n := len(s.freeTokens); n > 0 {
		token, s.freeTokens = s.freeTokens[n-1], s.freeTokens[:n-1]
		s.conns[token] = conn
		return token
	}
	s.conns = append(s.conns, conn)
	return int32(len(s.conns) - 1)
}

// Unregister ends the reading of a connection.
func (s *Source) Unregister(token int32) {
	s.conns[token], s.freeTokens = nil, append(s.freeTokens, token)
}

// Wake implements queue.Source.
func (s *Source) Wake() { s.Poller.Wake() }

// Fill implements queue.Source.
func (s *Source) Fill(batch *stages.Batch, limit int, spin time.Duration) bool {
	if away := stages.Now().Sub(s.lastFillEnd); away >= awayTime {
		s.Away += away
	}
	if s.readyDone == len(s.ready) {
		if len(s.submissions) > 0 {
			s.Wake() // there is work already, so only look
		}
		s.ready, s.readyDone = s.Poller.Wait(s.ready[:0], spin), 0
	}
	s.Now = stages.Now()
	if stopping := s.runPosted(batch); stopping {
		for _, waiting := range s.submissions {
			waiting.reply <- stages.Reply{Refusal: ErrStopping}
		}
		return false
	}
	// One submission goes ahead of the connections and the rest behind, so that
	// neither can starve the other.
	s.takeSubmission(batch)
	s.readReady(batch, limit)
	for len(s.submissions) > 0 && batch.Size() < limit {
		s.takeSubmission(batch)
	}
	s.lastFillEnd = stages.Now()
	if len(batch.Requests) > 0 {
		batch.Stamps.Reading += s.lastFillEnd.Sub(s.Now)
	}
	return true
}

func (s *Source) runPosted(batch *stages.Batch) (stopping bool) {
	s.mu.Lock()
	posted, stopping := s.posted, s.stopping
	s.posted = nil
	s.mu.Unlock()
	for _, run := range posted {
		run(batch)
	}
	return stopping
}

func (s *Source) takeSubmission(batch *stages.Batch) {
	if len(s.submissions) > 0 {
		s.submissions[0].addTo(batch)
		s.submissions = slices.Delete(s.submissions, 0, 1)
	}
}

// readReady polls again while several connections are busy. Reading them takes
// long enough for more to arrive, and those then share the block and its sync.
func (s *Source) readReady(batch *stages.Batch, limit int) {
	for polls := 1; ; polls++ {
		for ; s.readyDone < len(s.ready) && batch.Size() < limit; s.readyDone++ {
			if conn := s.conns[s.ready[s.readyDone]]; conn != nil {
				conn.Read(batch, limit)
			}
		}
		if polls == maxPolls || len(s.ready) < 2 || batch.Size() >= limit {
			return
		}
		s.ready, s.readyDone = s.Poller.Poll(s.ready[:0]), 0
	}
}
