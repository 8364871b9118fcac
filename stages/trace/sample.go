package trace

import (
	"time"

	"github.com/penstock-buffer/penstock/stages"
)

// part is a batch's time in one stage.
type part struct{ wait, work time.Duration }

// overlaps is the other things that the server did during a batch.
type overlaps uint8

const (
	roll overlaps = 1 << iota
	compaction
	collection
)

func (o overlaps) names() (names []string) {
	for bit, name := range []string{"roll", "compaction", "gc"} {
		if o&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// sample is one batch's timing from its first byte read to its last ack of a tier.
type sample struct {
	// number is 0 in a place that holds no sample yet.
	number uint64
	// start and end count from the recorder's creation, on the monotonic clock.
	start, end time.Duration
	// parts add up to the total. A buffered batch spends nothing in fsync.
	parts    [stages.Bridge]part
	records  int32
	tier     stages.Tier
	overlaps overlaps
	// countsSync is true for only one of the batches that waited for the same sync.
	countsSync bool
}

func (s *sample) total() time.Duration { return s.end - s.start }

func (s *sample) markIfDuring(start, end time.Duration, mark overlaps) {
	if s.start <= end && start <= s.end {
		s.overlaps |= mark
	}
}

// waitsFor reports whether acks of a tier wait for a stage.
func waitsFor(tier stages.Tier, stage stages.Stage) bool {
	return tier == stages.Durable || stage != stages.Fsync
}

func sampleOf(batch *stages.Batch, tier stages.Tier, ack stages.Span, created stages.Instant) sample {
	stamps := &batch.Stamps
	s := sample{start: stamps.Received.Sub(created), tier: tier, records: int32(batch.ByTier[tier])}
	// A pass over the sockets may begin before the oldest request arrives.
	queued := stamps.Queued.Sub(stamps.Received)
	reading := min(stamps.Reading, queued)
	s.parts[stages.Queue] = part{queued - reading, reading}
	reached := stamps.Queued
	pass := func(stage stages.Stage, span stages.Span) {
		// A stage may begin a group's work just before this batch joins it.
		start := max(span.Start, reached)
		end := max(span.End, start)
		s.parts[stage], reached = part{start.Sub(reached), end.Sub(start)}, end
	}
	pass(stages.Compress, stamps.Compress)
	pass(stages.Write, stamps.Write)
	if waitsFor(tier, stages.Fsync) {
		pass(stages.Fsync, stamps.Fsync)
	}
	pass(stages.Ack, ack)
	s.end = reached.Sub(created)
	return s
}
