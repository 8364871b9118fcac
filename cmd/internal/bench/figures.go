package bench

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/stages/trace"
)

// Percentiles are exact: none comes from a histogram.
type Percentiles struct {
	Samples int           `json:"samples"`
	P50     trace.Seconds `json:"p50_seconds"`
	P90     trace.Seconds `json:"p90_seconds"`
	P99     trace.Seconds `json:"p99_seconds"`
	P999    trace.Seconds `json:"p999_seconds"`
}

func percentilesOf(times []time.Duration) Percentiles {
	slices.Sort(times)
	at := func(share float64) trace.Seconds { return trace.Seconds(quantile(times, share)) }
	return Percentiles{len(times), at(0.5), at(0.9), at(0.99), at(0.999)}
}

// quantile returns the least of some sorted values that a share do not exceed.
func quantile[Value cmp.Ordered](sorted []Value, share float64) Value {
	return sorted[int(math.Ceil(share*float64(len(sorted))))-1]
}

func median[Value cmp.Ordered](values []Value) Value {
	return quantile(slices.Sorted(slices.Values(values)), 0.5)
}

// medianOver returns the median of a figure of each round.
func medianOver[Value cmp.Ordered](rounds int, figure func(round int) Value) Value {
	values := make([]Value, rounds)
	for i := range values {
		values[i] = figure(i)
	}
	return median(values)
}
