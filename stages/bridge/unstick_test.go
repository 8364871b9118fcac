package bridge

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

func (r *rig) wantUnstuck(want Unstuck) {
	r.t.Helper()
	got, err := r.Unstick(r.t.Context())
	if err != nil || got != want || r.Snapshot().Holding != (want.Failure != "") {
		r.t.Fatalf("got %+v (%v), want %+v; %+v", got, err, want, r.Snapshot())
	}
}

func TestUnstickSetsAsideOnlyARecordThatFailsAlone(t *testing.T) {
	t.Parallel()
	const timedOut = "no answer within the timeout of 30s: context deadline exceeded"
	for name, c := range map[string]struct {
		stable, hangs bool
		pushed, dead  string
		want          Unstuck
	}{
		"not stuck":           {pushed: "abcd"},
		"one odd record":      {pushed: "abcDefgh", dead: "D", want: Unstuck{WasHolding: true, Delivered: 7, DeadLetters: 1}},
		"two, apart":          {pushed: "AbCd", dead: "AC", want: Unstuck{WasHolding: true, Delivered: 2, DeadLetters: 2}},
		"with stable keys":    {stable: true, pushed: "abC", dead: "C", want: Unstuck{WasHolding: true, Delivered: 2, DeadLetters: 1, MayRepeat: true}},
		"an outage":           {pushed: "ABCDEFGH", dead: "A", want: Unstuck{WasHolding: true, DeadLetters: 1, Failure: errDestination.Error()}},
		"a record that hangs": {hangs: true, pushed: "abCd", want: Unstuck{WasHolding: true, Delivered: 2, Failure: timedOut}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.factory.StableBatches = c.stable
				r.sink.onWrite = func(ctx context.Context, _ int, payloads []string) error {
					switch {
					case rejectCapitals(payloads) == nil:
						return nil
					case c.hangs:
						<-ctx.Done()
						return ctx.Err()
					}
					return errDestination
				}
				r.start().pushLetters(c.pushed)
				time.Sleep(time.Minute)
				r.wantUnstuck(c.want)
				time.Sleep(time.Hour)
				var dead []string
				for _, letter := range r.deadLetters() {
					dead = append(dead, string(letter.Payload))
				}
				if got := r.sink.payloads(); strings.Join(dead, "") != c.dead || !slices.IsSorted(got) || c.want.WasHolding && len(got) != c.want.Delivered {
					t.Errorf("the dead letters are %q, and the sink has %q", dead, got)
				}
			})
		})
	}
}

func TestUnstickThatBlamesABatchsLastRecordTriesTheNextBatch(t *testing.T) {
	t.Parallel()
	for pushed, want := range map[string]Unstuck{
		"aBcd": {WasHolding: true, Delivered: 3, DeadLetters: 1, MayRepeat: true},
		"aBCD": {WasHolding: true, Delivered: 1, DeadLetters: 1, MayRepeat: true, Failure: errDestination.Error()},
	} {
		for _, inFlight := range []string{"1", "4"} {
			t.Run(pushed+inFlight, func(t *testing.T) {
				inBubble(t, func(_ *testing.T, r *rig) {
					r.factory.StableBatches, r.factory.ConcurrentWrites, r.options = true, true, "batch-records=2&in-flight="+inFlight
					r.sink.onWrite = func(_ context.Context, _ int, payloads []string) error {
						if rejectCapitals(payloads) != nil {
							return errDestination
						}
						return nil
					}
					r.start().pushLetters(pushed)
					time.Sleep(time.Minute)
					r.wantUnstuck(want)
					r.wantReasons(errDestination.Error())
				})
			})
		}
	}
}

func TestUnstickWaitsForARecordThatIsSlowToFail(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.factory.AdaptiveBatches = true
		r.sink.onWrite = func(ctx context.Context, _ int, _ []string) error {
			select {
			case <-time.After(40 * time.Second):
				return errDestination
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		r.start().pushLetters("a")
		time.Sleep(5 * time.Minute)
		r.wantUnstuck(Unstuck{WasHolding: true, DeadLetters: 1})
	})
}

func TestUnstickDoesNotWaitOutAThrottle(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.answer(sinksdk.RetryAfter(time.Minute, errDestination))
		r.start().pushLetters("a")
		time.Sleep(time.Second)
		if got, err := r.Unstick(t.Context()); err != nil || got.Failure == "" || len(r.sink.attempts()) != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func TestUnstickBlamesNothingWhileTheSinkCannotBeOpened(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.sink.onOpen = func(int) error { return errDestination }
		r.start().pushLetters("a")
		time.Sleep(time.Minute)
		r.wantUnstuck(Unstuck{WasHolding: true, Failure: errDestination.Error()})
		r.wantReasons("")
	})
}

func TestUnstickThatNobodyWaitsForEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.onWrite = func(context.Context, int, []string) error { time.Sleep(time.Second); return errDestination }
		r.start().pushLetters("abcdefgh")
		time.Sleep(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		if _, err := r.Unstick(ctx); err == nil {
			t.Error("it was not cut short")
		}
		time.Sleep(time.Hour)
		r.wantReasons("")
		r.cancel()
		time.Sleep(time.Second)
	})
}
