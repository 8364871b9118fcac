package compress

import (
	"math"
	"slices"
)

const maxWindow = 31

// window holds the latest measurements of one thing. It is read by quantile,
// which a stall or a descheduled thread cannot drag as it would a mean.
type window struct {
	added          int
	latest, sorted [maxWindow]float64
	count          int
}

// add takes a value, and forgets all but the last length.
func (w *window) add(value float64, length int) {
	w.latest[w.added%length] = value
	w.added++
	w.count = min(w.added, length)
	w.sorted = w.latest
	slices.Sort(w.sorted[:w.count])
}

// median is 0 while the window is empty.
func (w *window) median() float64 { return w.sorted[max(0, w.count-1)/2] }

// floor is a value that the true median is very unlikely to be under: three
// standard errors of rank below the window's own.
func (w *window) floor() float64 {
	count := float64(w.count)
	return w.sorted[int(max(0, count/2-1.5*math.Sqrt(count)))]
}
