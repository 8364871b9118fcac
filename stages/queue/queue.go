// Package queue is the first stage. It fills a batch with requests from the
// transports, and passes it on when the pipeline has room. Until then the batch
// grows, which is how many pushes come to share one block and one sync.
package queue

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/penstock-buffer/penstock/stages"
)

// maxIdle is how many empty batches are kept for reuse.
const maxIdle = depth + 2

// Source is where requests come from.
type Source interface {
	// Fill waits for requests or a Wake, and adds what has arrived, until the
	// batch's Size reaches limit. For the first spin of its wait it may poll
	// instead of sleeping. It reports false once no more will come.
	Fill(batch *stages.Batch, limit int, spin time.Duration) bool
	// Wake makes the current or next Fill return. Any goroutine may call it.
	Wake()
}

// Options are what the stage is made from.
type Options struct {
	Source Source
	// BatchBytes is the size at which a batch stops growing.
	BatchBytes int
	// Refusal returns why pushes cannot be stored for now, or nil.
	Refusal func() error
	Out     chan<- *stages.Batch
	Metrics *Metrics
	Probe   stages.Probe
}

// Stage is one shard's queue. It owns the batches: ack gives each one back.
type Stage struct {
	Options
	pacing       pacing
	returns      chan returned
	wakeOnReturn atomic.Bool

	napTimer, roomTimer *time.Timer
	napTimerRuns        bool

	idle   []*stages.Batch
	passed uint64
}

type returned struct {
	batch         *stages.Batch
	written, done bool
	at            stages.Instant
}

// New returns the stage.
func New(options Options) *Stage {
	return &Stage{Options: options, pacing: pacing{batchBytes: options.BatchBytes}, returns: make(chan returned, 2*stages.MaxInFlight)}
}

// Return is how ack reports on a batch: written when it first sees it, and done
// when every reply is sent. It never blocks.
func (s *Stage) Return(batch *stages.Batch, written, done bool) {
	huge := done && batch.Size() > 2*s.BatchBytes
	if done {
		s.Metrics.depth.Dec()
	}
	s.returns <- returned{batch, written, done, stages.Now()}
	// An idle queue is woken for a huge batch too, so that its memory is let go.
	if s.wakeOnReturn.Load() || huge {
		s.Source.Wake()
	}
}

// Run passes batches on until the source ends, or the context does.
func (s *Stage) Run(ctx context.Context) {
	s.napTimer, s.roomTimer = time.NewTimer(napTime), time.NewTimer(stuckAfter)
	defer s.napTimer.Stop()
	defer s.roomTimer.Stop()
	batch := s.emptyBatch()
	for more := true; (more || len(batch.Requests) > 0) && ctx.Err() == nil; {
		for len(s.returns) > 0 {
			s.takeBack(<-s.returns)
		}
		switch s.pacing.next(batch, more) {
		case fill:
			more = s.fill(batch)
		case pass:
			s.pass(batch)
			batch = s.emptyBatch()
		case nap:
			s.nap(ctx)
		case waitForRoom:
			s.roomTimer.Reset(stuckAfter)
			if s.waitForReturn(ctx, s.roomTimer.C) {
				s.pacing.foundNoRoom()
			}
		case waitForBatch:
			s.waitForReturn(ctx, nil)
		}
	}
}

func (s *Stage) waitForReturn(ctx context.Context, timeout <-chan time.Time) (timedOut bool) {
	select {
	case r := <-s.returns:
		s.takeBack(r)
	case <-timeout:
		return true
	case <-ctx.Done():
	}
	return false
}

// nap reuses a timer that still runs from an earlier nap, since setting one each
// time would cost as much as the nap saves.
func (s *Stage) nap(ctx context.Context) {
	if !s.napTimerRuns {
		s.napTimerRuns = true
		s.napTimer.Reset(napTime)
		s.pacing.napBegan()
	}
	if s.waitForReturn(ctx, s.napTimer.C) {
		s.napTimerRuns = false
		s.pacing.napEnded()
	}
}

func (s *Stage) fill(batch *stages.Batch) (more bool) {
	// Set before the channel is checked, so that no return goes unnoticed.
	s.wakeOnReturn.Store(s.pacing.needsReturns(batch))
	defer s.wakeOnReturn.Store(false)
	return len(s.returns) > 0 || s.Source.Fill(batch, s.BatchBytes, s.pacing.takeSpin())
}

func (s *Stage) pass(batch *stages.Batch) {
	start := stages.Now()
	s.Probe.At(stages.Queue)
	if batch.Records.Count() > 0 {
		batch.Refusal = s.Refusal()
	}
	s.passed++
	batch.Number, batch.Overlaps = s.passed, s.pacing.inFlight > 0
	s.Metrics.passed(batch)
	batch.Stamps.Queued = stages.Now()
	batch.Stamps.Reading += batch.Stamps.Queued.Sub(start)
	s.pacing.passed(batch)
	s.Out <- batch
}

func (s *Stage) takeBack(r returned) {
	s.pacing.returned(r)
	if r.done && len(s.idle) < maxIdle {
		r.batch.Reset()
		s.idle = append(s.idle, r.batch)
	}
}

func (s *Stage) emptyBatch() *stages.Batch {
	if len(s.idle) == 0 {
		return new(stages.Batch)
	}
	batch := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return batch
}
