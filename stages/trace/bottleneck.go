package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// A saturated stage works for about a quarter of a batch's time: the rest is
	// the wait behind the batches in flight. Far below that, none is saturated.
	minBottleneckFraction = 0.15
	// A sink that is busy for this fraction of the time cannot catch up.
	saturatedSink = 0.9
)

// bottleneckOf goes by work and not by wait, since a slow stage makes batches
// wait in the stages before it too.
func bottleneckOf(r Report) string {
	sentence := "No batch was acked in this time"
	if len(r.Tiers) > 0 {
		sentence = slowestStage(slices.MaxFunc(r.Tiers, func(a, b Breakdown) int { return cmp.Compare(a.Records, b.Records) }))
	}
	if window := r.To.Sub(r.From); len(r.Sinks) > 0 && window >= time.Second {
		busy := func(l Lag) float64 { return float64(l.Batches) * l.Work.Mean.Fraction(Seconds(window)) }
		if sink := slices.MaxFunc(r.Sinks, func(a, b Lag) int { return cmp.Compare(busy(a), busy(b)) }); busy(sink) >= saturatedSink {
			sentence += fmt.Sprintf("; the sink %s was busy %.0f%% of the time, and limits delivery", sink.Sink, 100*min(1, busy(sink)))
		}
	}
	return sentence + "."
}

func slowestStage(b Breakdown) string {
	worked := slices.MaxFunc(b.Stages, func(x, y StageSpread) int { return cmp.Compare(x.Work.Mean, y.Work.Mean) })
	if fraction := worked.Work.Mean.Fraction(b.Total.Mean); fraction >= minBottleneckFraction {
		return fmt.Sprintf("The bottleneck is %s: its work is %.0f%% of a %s ack", worked.Stage, 100*fraction, b.Tier)
	}
	waited := slices.MaxFunc(b.Stages, func(x, y StageSpread) int { return cmp.Compare(x.Wait.Mean, y.Wait.Mean) })
	return fmt.Sprintf("The bottleneck is the wait for %s, %.0f%% of a %s ack, and not any stage's work",
		waited.Stage, 100*waited.Wait.Mean.Fraction(b.Total.Mean), b.Tier)
}
