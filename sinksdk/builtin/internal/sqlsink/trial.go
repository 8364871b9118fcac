package sqlsink

import (
	"context"
	"errors"
	"math/bits"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// findBad names the bad records of a batch that was refused for that cause. It
// stores nothing: their letters must be on disk before the mark passes them.
func (s *sink) findBad(ctx context.Context, records []sinksdk.Record, cause error) error {
	reasons := map[int]error{}
	if sinksdk.Classify(cause).Reasons != nil {
		if foundAll, err := s.skim(ctx, records, reasons); err != nil {
			return err
		} else if foundAll {
			return sinksdk.RejectEach(reasons)
		}
	}
	start, _, err := s.begin(ctx, records)
	if err != nil {
		return err
	}
	skimmed := len(reasons)
	for i := start; i < len(records); i++ {
		if reason := s.session.Malformed(&records[i]); reason != nil {
			reasons[i] = reason
		}
	}
	if malformed := len(reasons); malformed == 0 || skimmed > 0 || !s.trialWasNeedless {
		if err := tryRest(ctx, s.session, records, start, reasons); err != nil {
			return s.abandon(ctx, err)
		}
		s.trialWasNeedless = len(reasons) == malformed
	}
	if err := s.rollBack(ctx); err != nil {
		return err
	}
	switch {
	case len(reasons) > 0:
		return sinksdk.RejectEach(reasons)
	case len(records)-start > 1:
		return sinksdk.Reject(cause) // they fail only together, so the batch is halved
	}
	return errors.New("the database refused a row, and then took it on trial: " + cause.Error())
}

// skim finds the records that are bad whatever others there are. So it need not send
// again the good rows that a failed try undid. It gives up at any other fault.
func (s *sink) skim(ctx context.Context, records []sinksdk.Record, reasons map[int]error) (foundAll bool, err error) {
	at := newSearch()
	if at.next, _, err = s.begin(ctx, records); err != nil {
		return false, err
	}
	foundAll, isLate := true, afterHalfTime(ctx)
	for foundAll && at.next < len(records) && (len(reasons) == 0 || !isLate()) {
		end := min(at.end(), len(records))
		err := s.session.Try(ctx, records[at.next:end])
		switch outcome := sinksdk.Classify(err); {
		case err == nil:
			at.accepted(end)
		case !outcome.Rejected:
			return false, s.abandon(ctx, err)
		case outcome.Reasons != nil && at.next+outcome.Indexes[0] < end:
			at.next += outcome.Indexes[0]
			reasons[at.next] = err
			at.blamed()
		default:
			foundAll = false
		}
	}
	return foundAll && len(reasons) > 0, s.rollBack(ctx)
}

// afterHalfTime says when a trial should end with what it has. A time-out would
// lose that, and the next write finds the others.
func afterHalfTime(ctx context.Context) func() bool {
	deadline, hasDeadline := ctx.Deadline()
	halfTime := time.Now().Add(time.Until(deadline) / 2)
	return func() bool { return hasDeadline && time.Now().After(halfTime) }
}

// tryRest inserts the records from start on that have no reason yet, and adds a
// reason for each that the database refuses. A record is blamed only when it fails
// alone, after all the good ones before it. So of two with one key the first stays.
func tryRest(ctx context.Context, session Session, records []sinksdk.Record, start int, reasons map[int]error) error {
	rest, indexes := make([]sinksdk.Record, 0, len(records)), make([]int, 0, len(records))
	for i := start; i < len(records); i++ {
		if reasons[i] == nil {
			rest, indexes = append(rest, records[i]), append(indexes, i)
		}
	}
	isLate := afterHalfTime(ctx)
	for at := newSearch(); at.next < len(rest) && (len(reasons) == 0 || !isLate()); {
		end := min(at.end(), len(rest))
		err := session.Try(ctx, rest[at.next:end])
		switch outcome := sinksdk.Classify(err); {
		case err == nil:
			at.accepted(end)
		case !outcome.Rejected:
			return err
		case end == at.next+1:
			reasons[indexes[at.next]] = err
			at.blamed()
		default:
			at.refused(end, outcome.Indexes)
		}
	}
	return nil
}

// search chooses how many rows a trial inserts at once. Each try costs a round
// trip, and the rows of one that fails are sent again, so it takes about as many
// as have lain between two bad rows.
type search struct {
	// next is the first row that is not yet judged, and goodSince the one after
	// the last bad row.
	next, goodSince int
	usualGap        int
	// A row from next to failsBefore is bad, and the database named the suspect.
	// Neither counts once next has passed it.
	failsBefore, suspect int
	// misled says that a suspect was good, as when a trigger's own rows are counted.
	misled bool
	// mustBisect says that the last error named no row.
	mustBisect bool
}

func newSearch() search { return search{usualGap: 64, suspect: -1} }

func (s *search) end() int {
	switch {
	case s.suspect >= s.next:
		return max(s.suspect, s.next+1)
	case s.failsBefore > s.next:
		return s.next + powerOfTwo((s.failsBefore-s.next+1)/2)
	case s.mustBisect: // which sends the rows of a failed try once more
		return s.next + powerOfTwo(max(2, s.usualGap, s.next-s.goodSince)/2)
	}
	return s.next + max(1, s.usualGap, s.next-s.goodSince)
}

// powerOfTwo rounds down. With few sizes, a session can keep a statement for each.
func powerOfTwo(rows int) int { return 1 << (bits.Len(uint(rows)) - 1) }

func (s *search) accepted(end int) {
	s.misled = s.misled || s.suspect == s.next
	s.next = end
}

func (s *search) refused(end int, named []int) {
	s.failsBefore, s.suspect = end, -1
	if s.mustBisect = len(named) == 0 || s.next+named[0] >= end || s.misled; !s.mustBisect {
		s.suspect = s.next + named[0]
	}
}

func (s *search) blamed() {
	s.usualGap = (3*s.usualGap + s.next - s.goodSince) / 4
	s.next++
	s.goodSince, s.failsBefore = s.next, 0
}
