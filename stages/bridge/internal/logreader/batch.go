package logreader

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// Batch is consecutive records of one run, in memory of its own.
type Batch struct {
	// Shard is an index into Options.Shards.
	Shard int
	// Start is the position just before the batch.
	Start   wab.Position
	Records []sinksdk.Record
	// Lost counts records that were reported as damage, in place of Records. The
	// cursor only has to pass them.
	Lost uint64
	// Resent says that it is exactly a range that was being sent before.
	Resent bool
	// SyncedAt is when its first record became readable.
	SyncedAt time.Time
	// Memory is what the sink's account has been charged for it.
	Memory int
	// Final marks an empty batch, which says that a finishing reader has no more.
	Final bool

	seeks         int // how many there had been when it was read
	pages         []*page
	room          []byte // what is left of the last page
	bytes         int
	credit        int // of Memory, what no record has used yet
	full, encoded bool
	due           time.Time // when its linger ends
}

type page [64 << 10]byte

// All sinks share what is idle, so that an idle or holding sink has none.
var (
	idlePages   = sync.Pool{New: func() any { return new(page) }}
	idleBatches = sync.Pool{New: func() any { return new(Batch) }}
)

// recordCost counts a payload twice, since the sink may make a copy to encode it.
func recordCost(payload int) int {
	const recordSize = 64
	return 2*payload + recordSize
}

// End returns the position just after the batch.
func (b *Batch) End() wab.Position {
	end := b.Start
	end.Seq += b.Lost + uint64(len(b.Records))
	return end
}

func (b *Batch) copyPayload(payload []byte) []byte {
	b.bytes, b.credit = b.bytes+len(payload), b.credit-recordCost(len(payload))
	if len(payload) > len(page{})/4 {
		return slices.Clip(bytes.Clone(payload))
	}
	if len(payload) > len(b.room) {
		p := idlePages.Get().(*page)
		b.pages, b.room = append(b.pages, p), p[:]
	}
	copied := b.room[:copy(b.room, payload):len(payload)]
	b.room = b.room[len(payload):]
	return copied
}

func (b *Batch) free() {
	for _, p := range b.pages {
		idlePages.Put(p)
	}
	clear(b.pages)
	clear(b.Records)
	// A small batch that was given a long slice lets it go, since it was not charged.
	if cap(b.Records) <= 4*len(b.Records)+1024 {
		*b = Batch{Records: b.Records[:0], pages: b.pages[:0]}
		idleBatches.Put(b)
	}
}

// isReady reports whether the batch may be sent. A resent one must be whole.
func (b *Batch) isReady(now time.Time, hurry bool) bool {
	return b.full || !b.Resent && len(b.Records) > 0 && (hurry || !now.Before(b.due))
}
