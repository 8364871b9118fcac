package trace

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/stages"
)

const maxSlowest = 10

// Report sums up the batches that were acked since a time. Within the last
// minute it holds none from before that time, and leaves out up to a second if
// the ring has turned over. Further back it begins at the minute before or, past
// an hour, the half hour before. From says where.
func (r *Recorder) Report(since time.Time) Report {
	age, created := r.clock()
	from := min(max(since.Sub(created), age-Reach, 0), age)
	level, edge := windowOf(from, age)
	from = min(from, edge)
	if !r.hasAcked() {
		report := Report{From: created.Add(from), To: created.Add(age), Tiers: []Breakdown{}, Sinks: r.lags(level, edge), Slowest: []Batch{}}
		report.Bottleneck = bottleneckOf(report)
		return report
	}
	var sums [stages.Tiers]summary[uint64]
	for tier := range sums {
		sums[tier] = newSummary[uint64](int(stages.Bridge))
	}
	kept := make([]sample, 0, ringSize+len(r.samples.bySecond)+len(r.samples.byMinute)+1)

	r.mu.Lock()
	kept, exact := r.samples.recent(kept, from)
	if !exact && edge > kept[0].end {
		// The ring reaches further back than the first whole second does.
		exact, from = true, kept[0].end
	}
	if !exact {
		from = edge
		for tier, h := range r.tiers {
			h.sumWindow(&sums[tier], level, edge)
		}
	}
	inRing := len(kept)
	r.samples.eachSlowest(func(s *sample) {
		if s.end >= from {
			kept = append(kept, *s)
		}
	})
	r.mu.Unlock()

	for i := 0; exact && i < inRing; i++ {
		sums[kept[i].tier].addSample(&kept[i])
	}
	report := Report{From: created.Add(from), To: created.Add(age), Tiers: []Breakdown{}, Sinks: r.lags(level, edge), Slowest: batchesOf(slowestOf(kept), created)}
	for tier := range stages.Tier(stages.Tiers) {
		if sums[tier].total().count > 0 {
			report.Tiers = append(report.Tiers, breakdownOf(tier, &sums[tier]))
		}
	}
	report.Bottleneck = bottleneckOf(report)
	return report
}

// Recent returns the batches of the ring that were acked since a time, in the
// order of their acks.
func (r *Recorder) Recent(since time.Time) []Batch {
	if !r.hasAcked() {
		return []Batch{}
	}
	_, created := r.clock()
	recent := make([]sample, 0, ringSize)
	r.mu.Lock()
	recent, _ = r.samples.recent(recent, since.Sub(created))
	r.mu.Unlock()
	return batchesOf(recent, created)
}

// Timeline returns the whole seconds of the last minute that had acks, in order.
func (r *Recorder) Timeline() []Second {
	age, created := r.clock()
	end := age.Truncate(time.Second)
	var timeline []Second
	r.mu.Lock()
	for tier := range stages.Tier(stages.Tiers) {
		r.tiers[tier].each(0, end-levels[0].reach, func(s *slot) {
			if s.start < end {
				means := stageTimes(tier, func(i int) part { return part{s.wait(i).mean(), s.work(i).mean()} })
				timeline = append(timeline, Second{created.Add(s.start), tier.String(), s.total().count, s.total().weight, means})
			}
		})
	}
	r.mu.Unlock()
	slices.SortStableFunc(timeline, func(a, b Second) int { return a.Time.Compare(b.Time) })
	return timeline
}

func (r *Recorder) lags(level int, from time.Duration) []Lag {
	r.sinksMu.Lock()
	defer r.sinksMu.Unlock()
	lags := []Lag{}
	for _, name := range slices.Sorted(maps.Keys(r.sinks)) {
		sum := newSummary[uint64](1)
		r.sinks[name].sumWindow(&sum, level, from)
		if sum.total().count > 0 {
			lags = append(lags, Lag{name, sum.total().count, spreadOf(sum.wait(0)), spreadOf(sum.work(0)), spreadOf(sum.total())})
		}
	}
	return lags
}

func slowestOf(kept []sample) []sample {
	// A batch may be both in the ring and among the slowest. The copy with more
	// overlaps marked sorts first, so that it is the one kept.
	slices.SortFunc(kept, func(a, b sample) int {
		return cmp.Or(cmp.Compare(b.total(), a.total()), cmp.Compare(a.number, b.number), cmp.Compare(b.overlaps, a.overlaps))
	})
	kept = slices.CompactFunc(kept, func(a, b sample) bool { return a.number == b.number })
	return kept[:min(len(kept), maxSlowest)]
}

func batchesOf(kept []sample, created time.Time) []Batch {
	var collected collections
	collected.read()
	batches := make([]Batch, len(kept))
	for i := range kept {
		s := &kept[i]
		collected.mark(s, created)
		batches[i] = Batch{
			Time: created.Add(s.start), Tier: s.tier.String(), Records: uint64(s.records), Total: Seconds(s.total()),
			Stages: stageTimes(s.tier, func(i int) part { return s.parts[i] }), Overlaps: s.overlaps.names(),
		}
	}
	return batches
}

func stageTimes(tier stages.Tier, partOf func(int) part) []StageTime {
	times := make([]StageTime, 0, stages.Bridge)
	for stage := range stages.Bridge {
		if p := partOf(int(stage)); waitsFor(tier, stage) {
			times = append(times, StageTime{stage.String(), Seconds(p.wait), Seconds(p.work)})
		}
	}
	return times
}

func breakdownOf(tier stages.Tier, sum *summary[uint64]) Breakdown {
	b := Breakdown{Tier: tier.String(), Batches: sum.total().count, Records: sum.total().weight, Syncs: sum.syncs, Total: spreadOf(sum.total())}
	for stage := range stages.Bridge {
		if waitsFor(tier, stage) {
			b.Stages = append(b.Stages, StageSpread{stage.String(), spreadOf(sum.wait(int(stage))), spreadOf(sum.work(int(stage)))})
		}
	}
	return b
}

func spreadOf(d *distribution[uint64]) Spread {
	return Spread{Seconds(d.mean()), Seconds(d.quantile(0.5)), Seconds(d.quantile(0.99))}
}
