package decide

import (
	"reflect"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

func TestWriteOfUnknownOutcomeIsRepeatedWhateverTheLimit(t *testing.T) {
	for _, c := range []struct{ left, unknown, limit, want int }{
		{left: 10, want: 10},
		{left: 10, limit: 4, want: 4},
		{left: 3, limit: 4, want: 3},
		{left: 10, unknown: 7, limit: 4, want: 7},
		{left: 10, unknown: 2, want: 2},
	} {
		if got := WriteSize(c.left, c.unknown, SizeLimit{records: c.limit}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestWriteEndsBeforeADeadLetter(t *testing.T) {
	for _, c := range []struct {
		dead, rejected int
		action         Action
		count          int
	}{
		{None, None, Write, 10},
		{0, None, Pass, 0},
		{None, 0, DeadLetter, 0},
		{4, 0, DeadLetter, 0},
		{4, None, Write, 4},
		{4, 2, Write, 2},
		{None, 15, Write, 10},
	} {
		if action, count := Next(10, c.dead, c.rejected); action != c.action || count != c.count {
			t.Errorf("%+v: got %d, %d", c, action, count)
		}
	}
}

func TestFailedWriteOfEightRecordsIsJudgedByItsMarks(t *testing.T) {
	before := SizeLimit{records: 8, growAfter: growAfterTooLarge}
	for name, c := range map[string]struct {
		outcome sinksdk.Outcome
		want    Verdict
	}{
		"unmarked":            {sinksdk.Outcome{}, Verdict{Retry: true, Limit: before}},
		"throttled":           {sinksdk.Outcome{Wait: time.Second}, Verdict{Retry: true, Limit: before}},
		"too large":           {sinksdk.Outcome{TooLarge: true}, Verdict{Limit: shrunk(4, growAfterTooLarge)}},
		"the last too large":  {sinksdk.Outcome{Accepted: 7, TooLarge: true}, Verdict{Rejected: []int{7}, Limit: shrunk(8, growAfterReject)}},
		"unnamed":             {sinksdk.Outcome{Accepted: 2, Rejected: true}, Verdict{Limit: shrunk(3, growAfterReject)}},
		"named":               {sinksdk.Outcome{Rejected: true, Indexes: []int{1, 4}}, Verdict{Rejected: []int{1, 4}, Limit: shrunk(5, growAfterReject)}},
		"named, but accepted": {sinksdk.Outcome{Accepted: 2, Rejected: true, Indexes: []int{1, 3}}, Verdict{Rejected: []int{3}, Limit: shrunk(2, growAfterReject)}},
		"named out of range":  {sinksdk.Outcome{Rejected: true, Indexes: []int{-1, 8}}, Verdict{Limit: shrunk(4, growAfterReject)}},
		"all named":           {sinksdk.Classify(sinksdk.RejectEach(map[int]error{1: nil, 4: nil})), Verdict{Rejected: []int{1, 4}, Limit: before}},
		"too heavy":           {sinksdk.Outcome{TooHeavy: true}, Verdict{Limit: shrunk(4, growAfterTooLarge)}},
		"the last too heavy":  {sinksdk.Outcome{Accepted: 7, TooHeavy: true}, Verdict{Retry: true, Limit: shrunk(8, growAfterReject)}},
		"all accepted":        {sinksdk.Outcome{Accepted: 8, Rejected: true}, Verdict{Limit: before}},
	} {
		if got := AfterError(8, c.outcome, before, false); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestHeavyWriteThatMayBeStoredKeepsItsKey(t *testing.T) {
	if got := AfterError(8, sinksdk.Outcome{TooHeavy: true}, SizeLimit{}, true); !got.Retry || got.Limit.records != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestWriteWithGapsFollowsAllItsLettersIfTheyFit(t *testing.T) {
	for _, c := range []struct {
		dead, rejected int
		full           bool
		action         Action
		count          int
	}{
		{4, None, false, Write, 10},
		{0, None, false, Pass, 0},
		{None, 7, false, DeadLetter, 0},
		{4, 7, true, Write, 7},
		{None, 0, true, DeadLetter, 0},
	} {
		if action, count := NextWithGaps(10, c.dead, c.rejected, c.full); action != c.action || count != c.count {
			t.Errorf("%+v: got %d, %d", c, action, count)
		}
	}
}

func TestLimitDoublesSoonerAfterABadRecordThanAfterASizeLimit(t *testing.T) {
	for _, c := range []struct{ growAfter, successes, want int }{
		{growAfterReject, 3, 32},
		{growAfterTooLarge, 31, 4},
		{growAfterTooLarge, 32, 8},
		{growAfterReject, 30, 0}, // no limit
	} {
		limit := shrunk(4, c.growAfter)
		for range c.successes {
			limit = AfterSuccess(limit)
		}
		if limit.records != c.want {
			t.Errorf("%+v: got %d", c, limit.records)
		}
	}
}

func TestBatchIsConsecutiveAndWithinLimitsUnlessItWasPending(t *testing.T) {
	var records []sinksdk.Record
	for _, seq := range []uint64{1, 2, 3, 4, 6} {
		records = append(records, sinksdk.Record{ID: sinksdk.Run{}.ID(seq), Payload: make([]byte, 10)})
	}
	for _, c := range []struct {
		records, bytes int
		pending        uint64
		want           int
	}{{9, 99, 0, 4}, {2, 99, 0, 2}, {9, 35, 0, 3}, {9, 1, 0, 1}, {1, 1, 3, 3}, {9, 99, 2, 2}, {9, 99, 6, 4}} {
		if got := BatchLength(records, sinksdk.Limits{Records: c.records, Bytes: c.bytes}, c.pending); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOnlyADrainWaitsOutAnOutage(t *testing.T) {
	for state, want := range map[Finishing]Course{
		{}:              End,
		{Patient: true}: End,
		{HasBacklog: true, Patient: true, HadLastTry: true}: KeepWaiting,
		{HasBacklog: true}:                   TryOnceMore,
		{HasBacklog: true, HadLastTry: true}: End,
		{HasBacklog: true, Throttled: true}:  End,
	} {
		if got := WhileFinishing(state); got != want {
			t.Errorf("%+v: got %d, want %d", state, got, want)
		}
	}
}
