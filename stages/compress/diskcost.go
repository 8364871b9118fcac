package compress

import (
	"math"
	"sync"
	"time"
)

// DiskCost learns what a shard's disk charges for a block, from the writes and
// syncs that really happen. Its zero value is ready.
type DiskCost struct {
	mu          sync.Mutex
	write, sync operation
}

// ObserveWrite is for the write stage.
func (d *DiskCost) ObserveWrite(bytes int64, took time.Duration) { d.observe(&d.write, bytes, took) }

// ObserveSync is for the fsync stage.
func (d *DiskCost) ObserveSync(bytes int64, took time.Duration) { d.observe(&d.sync, bytes, took) }

func (d *DiskCost) observe(o *operation, bytes int64, took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	o.add(sample{float64(max(1, bytes)), float64(took)})
}

// price is the nanoseconds that any block costs, and that each byte adds.
type price struct{ fixed, perByte float64 }

func (p price) plus(q price) price { return price{p.fixed + q.fixed, p.perByte + q.perByte} }

// prices returns the best estimate, and a cautious one. Noise can make bytes look
// costly, which favours compression, so the cautious one takes a lower bound.
func (d *DiskCost) prices() (likely, cautious price) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w, s := &d.write, &d.sync
	return w.priceAt(w.slopes.median()).plus(s.priceAt(s.slopes.median())),
		w.priceAt(w.slopes.floor()).plus(s.priceAt(s.slopes.floor()))
}

const (
	// Two samples give a slope if their sizes differ by this factor, and by this
	// many bytes.
	minSizeRatio = 1.3
	minSizeStep  = tinyBlock / 2
	// minSlopes must have been seen before bytes have any price.
	minSlopes = 6
	// typicalSamples is about how many samples make up the typical one.
	typicalSamples = 16
	// stallFactor clips a sample that is this many times the typical one. A
	// lasting change still gets through.
	stallFactor = 2
)

type sample struct{ bytes, nanos float64 }

// operation is the cost of writes, or of syncs.
//
// Its slopes come from neighbouring samples only. A line through all of them
// would mislead: on a busy machine everything is slower, so batches grow, and
// size gets the blame. Neighbours share the state of the machine.
type operation struct {
	samples       int
	last, typical sample
	slopes        window
}

func (o *operation) add(s sample) {
	if o.samples > 0 {
		step := s.bytes - o.last.bytes
		if math.Abs(step) >= minSizeStep && max(s.bytes, o.last.bytes) >= minSizeRatio*min(s.bytes, o.last.bytes) {
			o.slopes.add((s.nanos-o.last.nanos)/step, maxWindow)
		}
	}
	o.last = s
	if o.samples == typicalSamples {
		s.nanos = min(s.nanos, stallFactor*max(1, o.typical.nanos)*max(1, s.bytes/o.typical.bytes))
	}
	o.samples = min(o.samples+1, typicalSamples)
	o.typical.bytes += (s.bytes - o.typical.bytes) / float64(o.samples)
	o.typical.nanos += (s.nanos - o.typical.nanos) / float64(o.samples)
}

// priceAt lays a slope through the typical sample. Neither part can be negative,
// so a disk that has become faster shows before new slopes do.
func (o *operation) priceAt(slope float64) price {
	if o.slopes.count < minSlopes {
		return price{fixed: o.typical.nanos}
	}
	perByte := min(max(0, slope), o.typical.nanos/o.typical.bytes)
	return price{o.typical.nanos - perByte*o.typical.bytes, perByte}
}
