package sinksdk_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

func TestMarksSurviveWrapping(t *testing.T) {
	cause := errors.New("cause")
	reasons := map[int]error{9: errors.New("last"), 2: cause, 7: errors.New("other")}
	for _, c := range []struct {
		err  error
		want sinksdk.Outcome
	}{
		{cause, sinksdk.Outcome{}},
		{sinksdk.RetryAfter(time.Minute, cause), sinksdk.Outcome{Wait: time.Minute}},
		{sinksdk.RetryAfter(-time.Minute, cause), sinksdk.Outcome{Wait: time.Nanosecond}},
		{sinksdk.TooLarge(cause), sinksdk.Outcome{TooLarge: true}},
		{sinksdk.TooHeavy(cause), sinksdk.Outcome{TooHeavy: true}},
		{sinksdk.Partial(2, sinksdk.TooHeavy(cause)), sinksdk.Outcome{Accepted: 2, TooHeavy: true}},
		{sinksdk.RejectEach(reasons), sinksdk.Outcome{Rejected: true, Indexes: []int{2, 7, 9}, Reasons: reasons}},
		{sinksdk.Partial(1, sinksdk.RejectEach(reasons)), sinksdk.Outcome{Accepted: 1, Rejected: true, Indexes: []int{2, 7, 9}, Reasons: reasons}},
		{sinksdk.Reject(cause), sinksdk.Outcome{Rejected: true}},
		{sinksdk.Reject(cause, 5, 1, 5), sinksdk.Outcome{Rejected: true, Indexes: []int{1, 5}}},
		{sinksdk.Partial(3, cause), sinksdk.Outcome{Accepted: 3}},
		{sinksdk.Partial(3, sinksdk.Reject(cause, 4)), sinksdk.Outcome{Accepted: 3, Rejected: true, Indexes: []int{4}}},
	} {
		wrapped := fmt.Errorf("writing: %w", c.err)
		if got := sinksdk.Classify(wrapped); !reflect.DeepEqual(got, c.want) || !errors.Is(wrapped, cause) || c.err.Error() != "cause" {
			t.Errorf("%q is marked %+v; want %+v", c.err, got, c.want)
		}
	}
}

func TestAMarkWithoutACauseStillHasAText(t *testing.T) {
	for want, err := range map[string]error{
		"throttled": sinksdk.RetryAfter(0, nil), "too large": sinksdk.TooLarge(nil), "too heavy": sinksdk.TooHeavy(nil),
		"rejected": sinksdk.Reject(nil), "partly accepted": sinksdk.Partial(1, nil),
	} {
		if err.Error() != want {
			t.Errorf("got %q; want %q", err, want)
		}
	}
}

func TestRejectEachWithNoReasonsLeavesTheSearchToPenstock(t *testing.T) {
	err := sinksdk.RejectEach(nil)
	if got := sinksdk.Classify(err); !got.Rejected || len(got.Indexes) > 0 || err.Error() != "rejected" {
		t.Errorf("%q is marked %+v", err, got)
	}
}
