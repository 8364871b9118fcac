package decide

import (
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

const (
	// startWeight is the size of the first write, and of the first after a hold.
	startWeight = 128 << 10
	// recordWeight is added to each payload, since even a tiny record takes time.
	recordWeight = 64
	// maxPatience is the time-out past which a write gets no more time.
	maxPatience = 10 * time.Minute
)

// Pace is how large a write may be, and how long it may take, as learned from the
// writes before it. It never changes for a sink that has not opted in.
type Pace struct {
	// Timeout is that of the next write.
	Timeout time.Duration

	usual  time.Duration // the time-out in the settings
	weight int           // 0 for no limit
}

// NewPace returns the pace of a sink that has yet to write.
func NewPace(timeout time.Duration, adapts bool) Pace {
	if adapts {
		return Pace{timeout, timeout, startWeight}
	}
	return Pace{Timeout: timeout, usual: timeout}
}

// Weight is the measure of a write's size.
func Weight(records []sinksdk.Record) (weight int) {
	for i := range records {
		weight += len(records[i].Payload) + recordWeight
	}
	return weight
}

// Fit returns how many of the records go in one write, which is at least one.
func (p Pace) Fit(records []sinksdk.Record) int {
	for count, weight := 0, 0; p.weight > 0 && count < len(records); count++ {
		weight += Weight(records[count : count+1])
		if weight > p.weight {
			return max(1, count)
		}
	}
	return len(records)
}

// AfterSuccess grows the size while a write takes under a quarter of the time-out.
func (p Pace) AfterSuccess(weight int, took time.Duration) Pace {
	switch {
	case p.weight == 0:
		return p
	case took >= p.usual:
		p.weight = max(1, min(p.weight, weight/2))
		return p
	case 2*weight <= p.weight: // a small write says nothing of a large one
	case took < p.usual/32: // or a far destination would spend many round trips on small writes
		p.weight = max(2*p.weight, 4*min(weight, max(p.weight, startWeight)))
	case took < p.usual/4:
		p.weight = 2 * max(p.weight, min(weight, startWeight))
	case took > p.usual/2 && p.weight > startWeight:
		p.weight = max(startWeight, p.weight/2)
	case took < p.usual*3/4 && p.weight < startWeight:
		// A destination that is slow whatever the size must not keep tiny batches.
		p.weight = min(startWeight, max(p.weight, weight)*9/8)
	}
	p.Timeout = p.usual
	return p
}

// AfterFailure starts small again.
func (p Pace) AfterFailure() Pace {
	p.weight = min(p.weight, startWeight)
	return p
}

// AfterTimeout halves a write that may shrink, and gives any other twice the time
// that it had.
func (p Pace) AfterTimeout(weight int, had time.Duration, mayShrink bool) Pace {
	switch {
	case p.weight == 0:
	case mayShrink:
		p.weight = max(1, min(p.weight, weight/2))
	case had < maxPatience:
		p.Timeout = max(p.Timeout, 2*had)
	}
	return p
}
