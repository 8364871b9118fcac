package sim

import (
	"math/rand/v2"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// maxRecord is more than a sink can have without overdrawing at the lowest budget.
const maxRecord = 160 << 10

// isShortOfMemory picks the seeds that have large records and a small budget. They
// are few, since they are slow.
func (w *world) isShortOfMemory() bool { return w.seed%11 == 7 }

func (w *world) drawSize(rng *rand.Rand) int {
	if w.isShortOfMemory() && chance(rng, 0.3) {
		limit := oneOf(rng, 8<<10, 8<<10, 30<<10, 60<<10, maxRecord)
		return limit - rng.IntN(limit/2)
	}
	return rng.IntN(oneOf(rng, 20, 200, 700, 1500))
}

// noteScarcity counts a frame that finds its part of the budget taken by others.
func (l *life) noteScarcity(size int) {
	const neverWaits = 2 << 10
	share := l.stream().Wire.Memory.Arriving(size)
	if size <= neverWaits || share.HasRoom(size) {
		return
	}
	grant, granted := share.Request(size, nil)
	grant.Release()
	if !granted {
		l.saw(sawFrameWait)
	}
}

func payloadBytes(batch sinksdk.Batch) (bytes int64) {
	for _, r := range batch.Records {
		bytes += int64(len(r.Payload))
	}
	return bytes
}

// privateShare is the memory that a sink keeps while it holds.
func (w *world) privateShare() int64 { return w.maxMemory / 10 / int64(len(w.sinks)) }

func (s *sink) isOverShare(batch sinksdk.Batch) bool {
	return s.life.maxMemory > 0 && payloadBytes(batch) > s.life.privateShare()
}

// noteBatchMemory counts what the size of a batch proves about the sink's budget.
// It is called with mu held.
func (s *sink) noteBatchMemory(batch sinksdk.Batch, failed bool) {
	l, first := s.life, batch.Records[0].ID
	if !s.isOverShare(batch) {
		return
	}
	if shared := l.maxMemory / 6; payloadBytes(batch) > l.privateShare()+shared {
		l.coverage.seen[sawOverdraft]++
	}
	if first == s.droppedAtHold {
		l.coverage.seen[sawBatchReadAgain]++
	} else if failed && l.history.runs[first.Run()] != nil {
		s.droppedAtHold = first
	}
}
