package sim

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// optIns are what a sink's factory asks for, and the limits of a destination that
// only such a sink can work with. They change between lives, as by an upgrade. The
// zero value opts in to nothing.
type optIns struct {
	adaptive, gaps bool
	// inFlight is 0 unless the factory has concurrent writes.
	inFlight int
	// The limits stay when the faults end. A write takes timePerRecord for each
	// record and each 4 KiB, and is too heavy with more than maxRecords.
	timePerRecord time.Duration
	maxRecords    int
}

func (d *destination) drawOptIns(rng *rand.Rand) {
	d.optIns = optIns{}
	if d.dedup != byID && chance(rng, 0.3) {
		return
	}
	d.adaptive, d.gaps = chance(rng, 0.7), d.dedup == byMark && chance(rng, 0.8)
	if d.hasKeys() {
		d.inFlight = oneOf(rng, 1, 2, 3, 3, 8)
	}
	if d.adaptive {
		d.timePerRecord, d.maxRecords = oneOf(rng, 0, 0, 0, 2*time.Millisecond, 20*time.Millisecond), oneOf(rng, 0, 0, 0, 2, 8)
	}
}

// drawDeliveryFaults gives a sixth of the seeds records that hold a sink in most lives.
func (w *world) drawDeliveryFaults(p *plan) {
	rng := simdisk.Dice(w.seed, "delivery", w.lives)
	p.opensInOutage, p.unsticks = chance(rng, 0.5), chance(rng, 0.25)
	if w.seed%6 == 4 && chance(rng, 0.8) || chance(rng, 0.05) {
		p.odd, p.unsticks = oneOf(rng, 0.02, 0.1, 0.3), true
		p.length, p.crash.nth = max(p.length, 200*time.Millisecond), 3*p.crash.nth
	}
}

func (d *destination) hasKeys() bool { return d.dedup == byStableKey || d.dedup == byID }

func (o optIns) isSerial() bool { return o.inFlight <= 1 }

func (o optIns) timeFor(batch sinksdk.Batch) time.Duration {
	return o.timePerRecord * time.Duration(int64(len(batch.Records))+payloadBytes(batch)>>12)
}

// factories has a scheme for each sink, which is its name.
func (l *life) factories() (factories []sinksdk.Factory) {
	for _, d := range l.sinks {
		instances := 0
		factory := sinksdk.Factory{
			Scheme: d.name, StableBatches: d.hasKeys(), AdaptiveBatches: d.adaptive, ConcurrentWrites: d.inFlight > 0, Gaps: d.gaps,
			New: func(sinksdk.Config) (sinksdk.Sink, error) {
				instances++
				return &sink{life: l, to: d, optIns: d.optIns, name: d.name + "/" + strconv.Itoa(instances)}, nil
			},
		}
		if d.dedup == byID {
			factory.PerRecord = func(sinksdk.Config) bool { return true }
		}
		factories = append(factories, factory)
	}
	return factories
}
