package stages

import (
	"sync/atomic"
	"time"
)

// Stage names a step of the pipeline.
type Stage uint8

// The stages. Those before Bridge lie between a push and its ack.
const (
	Queue Stage = iota
	Compress
	Write
	Fsync
	Ack
	Bridge
)

func (s Stage) String() string {
	return [...]string{"queue", "compress", "write", "fsync", "ack", "bridge"}[s]
}

// Instant is a reading of the monotonic clock alone, which costs half of
// time.Now.
type Instant time.Duration

var epoch = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Sub returns the time since an earlier instant.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Span is when a stage worked on a batch. The time before it is its wait.
type Span struct{ Start, End Instant }

// Stamps are a batch's times up to the ack stage, which keeps its own.
type Stamps struct {
	// Received is when the first byte of the oldest request was read.
	Received Instant
	// Reading is the queue's work. The rest of its span is its wait.
	Reading time.Duration
	// Queued is when the batch left the queue.
	Queued                 Instant
	Compress, Write, Fsync Span
}

// Activity shows a watch since when something has been running. One goroutine
// marks it, and any may look. A nil Activity is never looked at.
type Activity struct {
	since atomic.Int64 // an Instant, or 0 while idle
	_     [56]byte     // each has a cache line of its own
}

// Begin marks the start of a piece of work.
func (a *Activity) Begin(at Instant) {
	if a != nil {
		a.since.Store(int64(at))
	}
}

// End marks its end.
func (a *Activity) End() { a.Begin(0) }

// RunningFor returns 0 while there is no work.
func (a *Activity) RunningFor(now Instant) time.Duration {
	if since := Instant(a.since.Load()); since != 0 {
		return now.Sub(since)
	}
	return 0
}

// Probe is called inside each stage's span of work. Tests pass one to delay a
// stage or make it panic; a nil Probe does nothing.
type Probe func(Stage)

// At calls the probe, if there is one.
func (p Probe) At(stage Stage) {
	if p != nil {
		p(stage)
	}
}
