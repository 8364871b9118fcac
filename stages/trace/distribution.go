package trace

import (
	"math"
	"math/bits"
	"time"
)

// Durations are counted in ticks of 1/64 µs, with eight buckets for each doubling,
// up to 134 s. Above 125 ns, a bucket's middle is thus within 6.25% of any value
// in it. Each power of two microseconds ends a bucket, as the metrics need.
const (
	ticksPerMicrosecond = 64
	perDoubling         = 8
	bucketCount         = 31 * perDoubling
	maxBucketed         = 134 * time.Second
)

// bucketOf puts a duration that equals a bound below it, as Prometheus does.
func bucketOf(d time.Duration) int {
	ticks := uint64(max(0, min(d, maxBucketed)*ticksPerMicrosecond-1) / time.Microsecond)
	shift := max(0, bits.Len64(ticks)-bits.Len64(perDoubling))
	return shift*perDoubling + int(ticks>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(0, bucket/perDoubling-1)
	halfTicks := (2*(bucket-shift*perDoubling) + 1) << shift
	return time.Duration(halfTicks) * time.Microsecond / (2 * ticksPerMicrosecond)
}

// counter is 32 bits in a history's many slots, to save memory, and 64 in sums.
type counter interface{ uint32 | uint64 }

// distribution is a histogram of durations, each of which also has a weight in
// the mean.
type distribution[C counter] struct {
	count, weight      uint64
	minValue, maxValue time.Duration
	// The sums are in nanoseconds, and are floats since an integer could overflow.
	sum, weightedSum float64
	buckets          [bucketCount]C
}

func (d *distribution[C]) add(value time.Duration, weight uint64) {
	if d.count == 0 || value < d.minValue {
		d.minValue = value
	}
	d.maxValue = max(d.maxValue, value)
	d.count++
	d.weight += weight
	d.sum += float64(value)
	d.weightedSum += float64(value) * float64(weight)
	d.buckets[bucketOf(value)]++
}

func mergeDistribution[Into, From counter](into *distribution[Into], from *distribution[From]) {
	if from.count == 0 {
		return
	}
	if into.count == 0 || from.minValue < into.minValue {
		into.minValue = from.minValue
	}
	into.maxValue = max(into.maxValue, from.maxValue)
	into.count += from.count
	into.weight += from.weight
	into.sum += from.sum
	into.weightedSum += from.weightedSum
	for bucket, last := bucketOf(from.minValue), bucketOf(from.maxValue); bucket <= last; bucket++ {
		into.buckets[bucket] += Into(from.buckets[bucket])
	}
}

func (d *distribution[C]) mean() time.Duration {
	return time.Duration(math.Round(d.weightedSum / float64(max(1, d.weight))))
}

// quantile returns the smallest value that this fraction of all values do not exceed.
func (d *distribution[C]) quantile(fraction float64) time.Duration {
	rank, seen := uint64(math.Ceil(fraction*float64(d.count))), uint64(0)
	for bucket, count := range d.buckets[:bucketCount-1] {
		seen += uint64(count)
		if seen >= rank && rank < d.count {
			if bucket == 0 {
				return d.minValue
			}
			return min(max(middleOf(bucket), d.minValue), d.maxValue)
		}
	}
	return d.maxValue
}

// countUpTo is exact for a bound that ends a bucket.
func (d *distribution[C]) countUpTo(bound time.Duration) (count uint64) {
	for _, n := range d.buckets[:bucketOf(bound)+1] {
		count += uint64(n)
	}
	return count
}
