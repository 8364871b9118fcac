package sinksdk

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// RetryAfter marks a cause as throttling: the batch comes again after the
// wait, which is capped at five minutes. The sink stays open.
func RetryAfter(wait time.Duration, cause error) error {
	return &markedError{Outcome{Wait: max(wait, time.Nanosecond)}, cause, "throttled"}
}

// TooLarge says that the batch was too big and that certainly none of it was
// stored. It is halved; a single record that is too large becomes a dead
// letter.
func TooLarge(cause error) error {
	return &markedError{Outcome{TooLarge: true}, cause, "too large"}
}

// TooHeavy says that the batch met the destination's own limit of time or memory,
// and that certainly none of it was stored. It is halved, but no record is ever
// blamed: a single one is retried. The sink stays open.
func TooHeavy(cause error) error {
	return &markedError{Outcome{TooHeavy: true}, cause, "too heavy"}
}

// Reject says that records are themselves at fault and that certainly none of
// the batch was stored. Those at the given indexes of Batch.Records become dead
// letters, and the others come again. With no index, Penstock bisects the batch
// to find them. Never use it for a fault that an operator can mend, such as a
// wrong password or a missing table.
func Reject(cause error, indexes ...int) error {
	named := slices.Compact(slices.Sorted(slices.Values(indexes)))
	return &markedError{Outcome{Rejected: true, Indexes: named}, cause, "rejected"}
}

// RejectEach is Reject for a sink that has looked for all the bad records of a
// batch. It takes the reason for each, by its index in Batch.Records.
func RejectEach(reasons map[int]error) error {
	outcome := Outcome{Rejected: true, Indexes: slices.Sorted(maps.Keys(reasons)), Reasons: reasons}
	var first error
	if len(reasons) > 0 {
		first = reasons[outcome.Indexes[0]]
	}
	return &markedError{outcome, first, "rejected"}
}

// Partial says that the first accepted records are stored durably, and that
// the cause, marked or not, applies to the rest. Indexes given to Reject still
// count from the start of the batch.
func Partial(accepted int, cause error) error {
	outcome := Classify(cause)
	outcome.Accepted = accepted
	return &markedError{outcome, cause, "partly accepted"}
}

// Outcome is what the marks on an error say. Its zero value, for an error,
// means that the whole batch is tried again.
type Outcome struct {
	Accepted int           // from Partial
	Wait     time.Duration // from RetryAfter
	TooLarge bool          // from TooLarge
	Rejected bool          // from Reject
	Indexes  []int         // from Reject, ascending
	TooHeavy bool          // from TooHeavy
	Reasons  map[int]error // from RejectEach, which also sets Rejected and Indexes
}

// Classify reads the marks on an error that Write returned, through wrapping.
func Classify(err error) Outcome {
	if marked, ok := errors.AsType[*markedError](err); ok {
		return marked.outcome
	}
	return Outcome{}
}

type markedError struct {
	outcome  Outcome
	cause    error
	fallback string
}

func (e *markedError) Unwrap() error { return e.cause }

func (e *markedError) Error() string {
	if e.cause == nil {
		return e.fallback
	}
	return e.cause.Error()
}
