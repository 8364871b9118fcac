package logreader

import (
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
	// Resent says that it is exactly the range that was being sent before a restart.
	Resent bool
	// SyncedAt is when its first record became readable.
	SyncedAt time.Time

	arena []byte
	bytes int
	full  bool
	due   time.Time // when its linger ends
}

// arenaStep is the least by which a batch's memory grows.
const arenaStep = 16 << 10

// copyPayload copies into the arena. A full arena is left to the records that
// point into it, and the next is larger, so a reused batch soon needs only one.
func (b *Batch) copyPayload(payload []byte, maxArena int) []byte {
	if len(payload) > cap(b.arena)-len(b.arena) {
		b.arena = make([]byte, 0, max(len(payload), min(2*cap(b.arena)+arenaStep, maxArena)))
	}
	start := len(b.arena)
	b.arena = append(b.arena, payload...)
	b.bytes += len(payload)
	return b.arena[start:len(b.arena):len(b.arena)]
}

// isReady reports whether the batch may be sent. A resent one must be whole.
func (b *Batch) isReady(now time.Time, hurry bool) bool {
	return b.full || !b.Resent && (hurry || !now.Before(b.due))
}
