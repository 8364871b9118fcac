// Package decide holds the bridge's decisions, as pure functions of its state and
// of what the sink answered.
package decide

import (
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// Action is what to do with the leading records of a batch.
type Action uint8

// The actions.
const (
	Write      Action = iota // send them to the sink
	DeadLetter               // the sink has rejected them
	Pass                     // dead letters already hold them
)

// None stands for an index that there is not.
const None = -1

// WriteSize returns how many of the records left are offered next. Unknown counts
// those whose last write may have been stored. Exactly they must be sent again,
// or the write would have another key.
func WriteSize(left, unknown int, limit SizeLimit) int {
	switch {
	case unknown > 0:
		return unknown
	case limit.records > 0:
		return min(left, limit.records)
	}
	return left
}

// Next ends a write of that size before the first record that already is a dead
// letter, or is to become one. It returns the action, and the size of a Write.
func Next(size, firstDead, firstRejected int) (Action, int) {
	switch {
	case firstDead == 0:
		return Pass, 0
	case firstRejected == 0:
		return DeadLetter, 0
	}
	for _, first := range []int{firstDead, firstRejected} {
		if first != None {
			size = min(size, first)
		}
	}
	return Write, size
}

// NextWithGaps is Next for a sink that takes a batch with gaps. All its rejected
// records become letters first, so that one write takes the rest. If there is no
// room for them, the records before the first are written all the same.
func NextWithGaps(size, firstDead, firstRejected int, lettersAreFull bool) (Action, int) {
	if firstRejected != None && !lettersAreFull {
		return DeadLetter, 0
	}
	if firstDead > 0 {
		firstDead = None
	}
	return Next(size, firstDead, firstRejected)
}

// Verdict is what follows from a write that returned an error.
type Verdict struct {
	// Retry says that the records past the accepted ones may or may not be stored.
	// They are sent again, unchanged, after a wait.
	Retry bool
	// Rejected has the indexes of the records to blame, in order.
	Rejected []int
	Limit    SizeLimit
}

// AfterError judges a failed write of that many records. If the sink blames
// records without naming them, the next write is halved to find them. MayBeStored
// says that an earlier try may have stored them, under a key that must be kept.
func AfterError(sent int, outcome sinksdk.Outcome, limit SizeLimit, mayBeStored bool) Verdict {
	left := sent - outcome.Accepted
	named := slices.DeleteFunc(slices.Clone(outcome.Indexes), func(i int) bool { return i < outcome.Accepted || i >= sent })
	switch {
	case outcome.TooHeavy && left > 1 && !mayBeStored:
		return Verdict{Limit: shrunk(left/2, growAfterTooLarge)}
	case outcome.TooHeavy:
		limit.growAfter = growAfterReject // the size is not what is wrong
		return Verdict{Retry: true, Limit: limit}
	case !outcome.Rejected && !outcome.TooLarge:
		return Verdict{Retry: true, Limit: limit}
	case left == 0:
		return Verdict{Limit: limit}
	case left == 1:
		limit.growAfter = growAfterReject // even if too large: that was this record's fault
		return Verdict{Rejected: []int{sent - 1}, Limit: limit}
	case len(named) > 0 && outcome.Reasons != nil:
		return Verdict{Rejected: named, Limit: limit}
	case len(named) > 0:
		// A sink that names one record at a time would otherwise be sent the whole
		// rest again for each.
		return Verdict{Rejected: named, Limit: shrunk(named[len(named)-1]-outcome.Accepted+1, growAfterReject)}
	case outcome.TooLarge:
		return Verdict{Limit: shrunk(left/2, growAfterTooLarge)}
	}
	return Verdict{Limit: shrunk(left/2, growAfterReject)}
}

// SizeLimit is how many records one write may have. Its zero value is no limit.
type SizeLimit struct {
	records int
	// The limit doubles each time that successes reaches growAfter.
	growAfter, successes int
}

// A destination's size limit is seldom worth testing again, whereas a bad record
// says nothing of the next.
const (
	growAfterTooLarge = 32
	growAfterReject   = 1
	largestLimit      = 1 << 24
)

func shrunk(records, growAfter int) SizeLimit {
	return SizeLimit{records: max(1, records), growAfter: growAfter}
}

// AfterSuccess returns the limit that follows an accepted write.
func AfterSuccess(limit SizeLimit) SizeLimit {
	limit.successes++
	if limit.successes >= limit.growAfter {
		limit.records, limit.successes = 2*limit.records, 0
	}
	if limit.records > largestLimit {
		return SizeLimit{}
	}
	return limit
}

// BatchLength returns how many records, from the first on, make one batch: they
// are consecutive, and keep to the limits. If a batch that ended at the sequence
// number pending was being sent before a restart, it is that batch again.
func BatchLength(records []sinksdk.Record, limits sinksdk.Limits, pending uint64) (count int) {
	for bytes := 0; count < len(records); count++ {
		seq := records[count].ID.Seq()
		bytes += len(records[count].Payload)
		full := count >= limits.Records || count > 0 && bytes > limits.Bytes
		if pending > 0 {
			full = seq > pending
		}
		if full || seq != records[0].ID.Seq()+uint64(count) {
			break
		}
	}
	return count
}

// maxThrottle caps the wait that a sink may ask for.
const maxThrottle = 5 * time.Minute

// Throttle returns how long the sink has asked to be left alone, or 0.
func Throttle(cause error) time.Duration { return min(sinksdk.Classify(cause).Wait, maxThrottle) }

// Finishing is a bridge that holds, and has been asked to deliver and end.
type Finishing struct {
	// Patient is set by a drain, which waits out an outage. A stop does not.
	Patient    bool
	HasBacklog bool
	Throttled  bool
	HadLastTry bool
}

// Course is what a Finishing bridge does.
type Course uint8

// The courses.
const (
	KeepWaiting Course = iota
	TryOnceMore
	End
)

// WhileFinishing gives a stop one more attempt, without the wait.
func WhileFinishing(f Finishing) Course {
	switch {
	case !f.HasBacklog:
		return End
	case f.Patient:
		return KeepWaiting
	case f.Throttled || f.HadLastTry:
		return End
	}
	return TryOnceMore
}
