// Package logreader follows a stream's logs for one sink, and cuts them into
// batches. A batch goes on growing, up to the sink's limits, until the bridge
// takes it. So a slow sink gets larger batches.
package logreader

import (
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// pollInterval is how often a growing log is read. Waking for every sync would
// take processor time from the ack path.
const pollInterval = 10 * time.Millisecond

// Options are what a Reader is made from.
type Options struct {
	Shards []Shard
	Limits sinksdk.Limits
	// Hurry reports whether batches should go without their linger.
	Hurry func() bool
	// Finishing is closed to have the reader hand over what is left, and end.
	Finishing <-chan struct{}
	Log       *zap.Logger
}

// Reader is one goroutine, which takes the shards in turn.
type Reader struct {
	Options
	shards   []*shardReader
	turn     int
	wake     chan struct{}
	batches  chan *Batch
	recycled chan *Batch
	failures int
	pauses   backoff.ExponentialBackOff

	mu     sync.Mutex
	status Status
}

// Status is what a reader shows of itself.
type Status struct {
	// Oldest is the receive time of the oldest record that it holds, or zero.
	Oldest time.Time
	// Error is why it cannot read, or "".
	Error      string
	ErrorSince time.Time
}

// New returns a reader that has read nothing yet.
func New(options Options) *Reader {
	r := &Reader{
		Options: options, wake: make(chan struct{}, 1), batches: make(chan *Batch), recycled: make(chan *Batch, 2),
		pauses: backoff.ExponentialBackOff{InitialInterval: 2 * pollInterval, Multiplier: 2, MaxInterval: 250 * time.Millisecond},
	}
	for i, shard := range r.Shards {
		shard.Log.Notify(r.wake)
		r.shards = append(r.shards, &shardReader{Shard: shard, index: i, limits: r.Limits})
	}
	return r
}

// Batches is closed once the reader is finishing and has handed everything over.
func (r *Reader) Batches() <-chan *Batch { return r.batches }

// Recycle takes back a batch that no sink is reading any more.
func (r *Reader) Recycle(b *Batch) {
	if cap(b.arena) > r.Limits.Bytes {
		return // one huge record must not pin its memory
	}
	*b = Batch{Records: b.Records[:0], arena: b.arena[:0]}
	select {
	case r.recycled <- b:
	default:
	}
}

// Status may be called from any goroutine.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// Run reads until it has finished, or stop is closed.
func (r *Reader) Run(stop <-chan struct{}) {
	for _, shard := range r.shards {
		defer shard.Log.Close()
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for finishing := r.Finishing; ; {
		pause, err := r.readAll()
		ready, untilNext := r.nextReady(finishing == nil || r.Hurry())
		if finishing == nil && err == nil && !slices.ContainsFunc(r.shards, func(s *shardReader) bool { return s.batch != nil }) {
			close(r.batches)
			return
		}
		wake := r.wake
		if pause > 0 {
			wake, untilNext = nil, min(untilNext, pause)
		}
		if !slices.ContainsFunc(r.shards, func(s *shardReader) bool { return s.batch == nil || !s.batch.full }) {
			wake = nil // there is no room for more, as while the sink is down
		}
		var out chan<- *Batch
		var shard int // noted first, since a batch that is sent belongs to the bridge
		if ready != nil {
			out, shard = r.batches, ready.Shard
		}
		timer.Reset(untilNext)
		select {
		case out <- ready:
			r.shards[shard].batch, r.turn = nil, shard+1
		case <-wake:
		case <-timer.C:
		case <-finishing:
			finishing = nil
		case <-stop:
			return
		}
	}
}

// readAll returns how long to pause before reading again, or 0 to wait until a
// log grows.
func (r *Reader) readAll() (pause time.Duration, failure error) {
	for _, shard := range r.shards {
		progressed, err := shard.read(r.emptyBatch)
		if progressed {
			pause = min(pollInterval, r.Limits.Linger)
		}
		if err != nil {
			failure = err
		}
	}
	r.report(failure)
	if failure != nil {
		return r.pauses.NextBackOff(), failure
	}
	r.pauses.Reset()
	return pause, nil
}

// report says nothing of a single failure, since a segment may have been renamed
// just as it was opened.
func (r *Reader) report(err error) {
	if err == nil && r.failures > 1 {
		r.Log.Info("the buffer can be read again")
	}
	if err != nil && r.failures == 1 {
		r.Log.Warn("cannot read the buffer; retrying, and skipping nothing", zap.Error(err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures++
	switch {
	case err == nil:
		r.failures, r.status.Error = 0, ""
	case r.failures == 2:
		r.status.Error, r.status.ErrorSince = err.Error(), time.Now()
	}
}

// nextReady returns the batch whose turn it is, or nil, and how long it is until
// another one's linger ends.
func (r *Reader) nextReady(hurry bool) (ready *Batch, untilNext time.Duration) {
	now, untilNext := time.Now(), time.Hour
	var oldest time.Time
	for i := range r.shards {
		b := r.shards[(r.turn+i)%len(r.shards)].batch
		if b == nil {
			continue
		}
		if len(b.Records) > 0 && (oldest.IsZero() || b.Records[0].Time.Before(oldest)) {
			oldest = b.Records[0].Time
		}
		switch isReady := b.isReady(now, hurry); {
		case isReady && ready == nil:
			ready = b
		case !isReady && !b.Resent:
			untilNext = min(untilNext, b.due.Sub(now))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Oldest = oldest
	return ready, untilNext
}

func (r *Reader) emptyBatch() *Batch {
	select {
	case b := <-r.recycled:
		return b
	default:
		return new(Batch)
	}
}
