// Package memory divides max-memory among the parts of the server whose use of
// memory depends on what producers send, or on how far a sink is behind.
//
// Each use has a pool of its own. Memory that is held in one is never needed to
// free that same pool, so nobody waits for ever.
package memory

import "sync/atomic"

// Budget is the whole process's.
type Budget struct {
	total, streams, shards, sinks int

	// Connections pays for each open connection.
	Connections *Share
	// Compaction is held by the one stream that is compacting.
	Compaction chan struct{}

	small, medium, huge, unpacked, unpackedHuge *Pool
	delivery                                    *delivery
}

// Input is sorted by size, so that large input which stalls delays no smaller.
const (
	// SmallInput covers most frames.
	SmallInput = 64 << 10
	// MediumInput covers the usual batch of records.
	MediumInput = 1 << 20
)

// NewBudget takes how many streams, shards and sinks there are in all. Half of most
// pools is set aside for the streams, or the sinks, in equal private shares.
func NewBudget(total, streams, shards, sinks int) *Budget {
	return &Budget{
		total: total, streams: streams, shards: shards, sinks: sinks,
		Connections: NewPool(total / 5).NewShare(0), Compaction: make(chan struct{}, 1),
		small: NewPool(total / 64), medium: NewPool(total / 32), huge: NewPool(total / 7),
		unpacked: NewPool(total / 32), unpackedHuge: NewPool(total / 16),
		delivery: &delivery{free: total / 6},
	}
}

// Stream is one stream's part of the budget for pushes.
type Stream struct {
	small, medium, huge, unpacked, unpackedHuge *Share
	// Replies counts those that are owed to producers.
	Replies Meter
	// BatchBytes is where a shard's batch stops growing.
	BatchBytes int
}

// NewStream returns a stream's part.
func (b *Budget) NewStream() *Stream {
	// A congested pipeline holds 16 batches, each raw and compressed.
	const batchesPerShard = 2 * 16
	return &Stream{
		small: b.small.NewShare(b.total / 64 / b.streams), medium: b.medium.NewShare(b.total / 32 / b.streams), huge: b.huge.NewShare(0),
		unpacked: b.unpacked.NewShare(b.total / 32 / b.streams), unpackedHuge: b.unpackedHuge.NewShare(0),
		Replies:    Meter{limit: int64(max(b.total/32/b.streams, 256<<10))},
		BatchBytes: min(max(b.total/8/b.shards/batchesPerShard, 16<<10), MediumInput),
	}
}

// Arriving returns the share for a frame or body of that size.
func (s *Stream) Arriving(size int) *Share {
	switch {
	case size <= SmallInput:
		return s.small
	case size <= MediumInput:
		return s.medium
	}
	return s.huge
}

// Unpacked returns the share for the records that come of a medium or huge body.
func (s *Stream) Unpacked(huge bool) *Share {
	if huge {
		return s.unpackedHuge
	}
	return s.unpacked
}

// NewSink returns a sink's part.
func (b *Budget) NewSink() *Account {
	return &Account{delivery: b.delivery, Private: b.total / 10 / b.sinks, Available: make(chan struct{}, 1)}
}

// Meter counts memory that cannot be refused, so that its users can slow down.
type Meter struct {
	limit int64
	used  atomic.Int64
}

// Add takes a negative number for memory that is given back.
func (m *Meter) Add(bytes int) { m.used.Add(int64(bytes)) }

// IsOver reports whether the limit is passed.
func (m *Meter) IsOver() bool { return m.used.Load() > m.limit }
