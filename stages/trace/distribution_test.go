package trace

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPercentilesAreWithinASixteenth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(126, int64(2*time.Minute)), 1, 300).Draw(t, "values")
		var halves [2]distribution[uint32]
		for i, value := range values {
			halves[i%2].add(time.Duration(value), 1)
		}
		var all distribution[uint64]
		mergeDistribution(&all, &halves[0])
		mergeDistribution(&all, &halves[1])
		slices.Sort(values)
		for _, fraction := range []float64{0.5, 0.99} {
			want := time.Duration(values[int(math.Ceil(fraction*float64(len(values))))-1])
			if got := all.quantile(fraction); (got - want).Abs() > want/16+1 {
				t.Fatalf("quantile %v is %v, want %v", fraction, got, want)
			}
		}
	})
}

func TestABoundCountsWhatEqualsIt(t *testing.T) {
	for bound := time.Microsecond; bound <= maxBound; bound *= 2 {
		var d distribution[uint64]
		for _, value := range []time.Duration{0, bound - 1, bound, bound + 1, 1000 * time.Hour} {
			d.add(value, 1)
		}
		if got := d.countUpTo(bound); got != 3 {
			t.Errorf("%d values up to %v, want 3", got, bound)
		}
	}
}

func TestValuesPastTheLastBucketAreNotUnderstated(t *testing.T) {
	var d distribution[uint64]
	for _, value := range []time.Duration{time.Millisecond, time.Hour, time.Hour, time.Hour} {
		d.add(value, 1)
	}
	if got := d.quantile(0.5); got != time.Hour {
		t.Errorf("the median is %v", got)
	}
}
