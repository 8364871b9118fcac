package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/guard"
	"github.com/penstock-buffer/penstock/stages/memory"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

var errDestination = errors.New("the destination says no")

func TestBridgeActsOnEachOutcomeOfAWrite(t *testing.T) {
	t.Parallel()
	rejected, tooLarge := sinksdk.Reject(errDestination), sinksdk.TooLarge(errDestination)
	for name, c := range map[string]struct {
		answers []error
		// refuse is the answer to every batch that holds a c.
		refuse      error
		calls, dead string
	}{
		"accepted":                  {calls: "abcd"},
		"unmarked":                  {answers: []error{errDestination, errDestination}, calls: "abcd close open abcd close open abcd"},
		"throttled":                 {answers: []error{sinksdk.RetryAfter(time.Second, errDestination)}, calls: "abcd abcd"},
		"too large":                 {answers: []error{tooLarge}, calls: "abcd ab cd"},
		"too large, wrapped":        {answers: []error{fmt.Errorf("posting: %w", tooLarge)}, calls: "abcd ab cd"},
		"one record too large":      {refuse: tooLarge, calls: "abcd ab cd c d", dead: "c"},
		"rejected, unnamed":         {refuse: rejected, calls: "abcd ab cd c d", dead: "c"},
		"rejected by name":          {answers: []error{sinksdk.Reject(errDestination, 2, 0)}, calls: "abcd b d", dead: "ac"},
		"rejected by a wrong index": {answers: []error{sinksdk.Reject(errDestination, 4, -1)}, calls: "abcd ab cd"},
		"partial, then unmarked":    {answers: []error{sinksdk.Partial(1, errDestination)}, calls: "abcd close open bcd"},
		"partial, then throttled":   {answers: []error{sinksdk.Partial(3, sinksdk.RetryAfter(time.Second, nil))}, calls: "abcd d"},
		"partial, then too large":   {answers: []error{sinksdk.Partial(2, tooLarge)}, calls: "abcd c d"},
		"partial, then rejected":    {answers: []error{sinksdk.Partial(1, sinksdk.Reject(errDestination, 2))}, calls: "abcd b d", dead: "c"},
		"partial, past the batch":   {answers: []error{sinksdk.Partial(5, rejected)}, calls: "abcd close open abcd"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				if r.sink.answer(c.answers...); c.refuse != nil {
					r.sink.onWrite = func(_ context.Context, _ int, payloads []string) error {
						if slices.Contains(payloads, "c") {
							return c.refuse
						}
						return nil
					}
				}
				r.start().pushLetters("abcd")
				r.wantDelivered(slices.DeleteFunc([]string{"a", "b", "c", "d"}, func(s string) bool { return strings.Contains(c.dead, s) })...)
				// Neither a delivered record nor a dead letter comes again.
				r.restart()
				time.Sleep(time.Minute)
				r.wantHistory("open " + c.calls + " close open")
				dead := ""
				for _, letter := range r.deadLetters() {
					dead += string(letter.Payload)
					if letter.Reason != errDestination.Error() || letter.ID.Seq() != uint64(letter.Payload[0]-'a'+1) {
						t.Errorf("%s has the ID %s and the reason %q", letter.Payload, letter.ID, letter.Reason)
					}
				}
				if dead != c.dead {
					t.Errorf("the dead letters are %q, want %q", dead, c.dead)
				}
			})
		})
	}
}

func TestOutageIsRetriedForEverWithJitteredBackoffAndShowsItsCause(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		mended := time.Now().Add(2 * time.Hour)
		r.sink.onWrite = func(context.Context, int, []string) error {
			if time.Now().Before(mended) {
				return errDestination
			}
			return nil
		}
		r.start().pushLetters("a")
		time.Sleep(time.Hour)
		r.pushLetters("b")
		time.Sleep(time.Until(mended) - time.Second)
		if s := r.Snapshot(); !s.Holding || s.LastError != errDestination.Error() || !strings.Contains(s.Remedy, "`penstock sink unstick scripted`") || s.Backlog != 2 || len(r.deadLetters()) > 0 {
			t.Errorf("during the outage: %+v", s)
		}
		attempts := r.sink.attempts()
		var gaps []time.Duration
		for i := range attempts[1:] {
			gaps = append(gaps, attempts[i+1].at.Sub(attempts[i].at))
		}
		if least, most := slices.Min(gaps[10:]), slices.Max(gaps); gaps[0] > 50*time.Millisecond || least < 5*time.Second || most > 10*time.Second || most-least < time.Second {
			t.Errorf("the first pause was %v, and the later ones %v to %v", gaps[0], least, most)
		}
		r.wantDelivered("a", "b")
		if r.Snapshot().Holding {
			t.Error("the sink is still shown as holding")
		}
	})
}

func TestThrottledSinkIsLeftAloneAsLongAsItAsksUpToFiveMinutes(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.answer(sinksdk.RetryAfter(42*time.Second, nil), sinksdk.RetryAfter(24*time.Hour, nil))
		r.start().pushLetters("a")
		time.Sleep(time.Hour)
		if a := r.sink.attempts(); len(a) != 3 || a[1].at.Sub(a[0].at) != 42*time.Second || a[2].at.Sub(a[1].at) != 5*time.Minute {
			t.Errorf("the writes were %v", a)
		}
	})
}

func TestSinkThatCannotBeOpenedIsRetried(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.sink.onOpen = func(call int) error {
			if call <= 3 {
				return errDestination
			}
			return nil
		}
		r.start().pushLetters("ab")
		synctest.Wait()
		r.wantHistory("open")
		r.wantDelivered("a", "b")
		r.wantHistory("open open open open ab")
	})
}

func TestSinkThatPanicsOrTimesOutIsReopenedAndRetried(t *testing.T) {
	t.Parallel()
	for cause, fail := range map[string]func(context.Context) error{
		"the sink panicked: a bug":            func(context.Context) error { panic("a bug") },
		"no answer within the timeout of 30s": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(cause, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.sink.onWrite = func(ctx context.Context, call int, _ []string) error {
					if call == 1 {
						return fail(ctx)
					}
					return nil
				}
				r.start().pushLetters("ab")
				r.wantDelivered("a", "b")
				r.wantHistory("open ab close open ab")
				if got := r.Snapshot().LastError; !strings.HasPrefix(got, cause) {
					t.Errorf("the cause is shown as %q", got)
				}
			})
		})
	}
}

func TestSinkThatIgnoresItsTimeoutKeepsItsBatchAndGetsNoOtherCall(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.onWrite = func(_ context.Context, call int, _ []string) error {
			if call == 1 {
				time.Sleep(10 * time.Minute) // the sink reads its batch again afterwards
			}
			return nil
		}
		r.start()
		for _, letters := range []string{"ab", "cd", "ef", "gh"} {
			r.pushLetters(letters)
			time.Sleep(time.Minute)
		}
		r.wantHistory("open ab")
		if s := r.Snapshot(); !s.Holding || !strings.Contains(s.LastError, "has not returned") {
			t.Errorf("shown as %+v", s)
		}
		time.Sleep(10 * time.Minute)
		r.wantHistory("open ab cdefgh")
		r.wantDelivered(strings.Split("abcdefgh", "")...)
	})
}

func TestBatchesKeepToTheSinksLimits(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.options = "batch-records=3&batch-bytes=4&linger=1s"
		r.start().push("a", "b", "c", "d", "eee", "ffffff", "g")
		time.Sleep(900 * time.Millisecond)
		r.pushLetters("h")
		r.wantHistory("open abc deee ffffff")
		time.Sleep(100 * time.Millisecond)
		synctest.Wait()
		r.wantHistory("open abc deee ffffff gh")
	})
}

func TestStableBatchKeepsItsKeyThroughARestartWithOtherLimits(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var mended atomic.Bool
		r.factory.StableBatches = true
		r.sink.onWrite = func(context.Context, int, []string) error {
			if mended.Load() {
				return nil
			}
			return errDestination
		}
		r.start().pushLetters("abc")
		time.Sleep(time.Second)
		r.pushLetters("de")
		r.options = "batch-records=2"
		r.restart()
		mended.Store(true)
		r.wantDelivered("a", "b", "c", "d", "e")
		keys := slices.CompactFunc(r.sink.attempts(), func(a, b sinkWrite) bool { return a.key == b.key })
		if history := r.sink.history(); len(keys) != 2 || !strings.HasSuffix(history, " abc de") {
			t.Errorf("the calls were %s, under %d keys", history, len(keys))
		}
	})
}

func TestRequeuedLettersComeUnderNewIDsAndEndAHoldAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.answer(sinksdk.Reject(errDestination, 0), errDestination)
		r.start().pushLetters("ab")
		time.Sleep(r.Spec.Limits.Linger)
		synctest.Wait()
		letter := r.deadLetters()[0]
		changed, err := r.ChangeLetters(t.Context(), (*deadletter.Store).Requeue, deadletter.Filter{})
		synctest.Wait()
		r.wantHistory("open ab b close open a b")
		if id := r.sink.kept()[0].ID; changed != 1 || err != nil || id.Run() == letter.ID.Run() || len(r.deadLetters()) > 0 {
			t.Errorf("%d changed (%v); %s came as %s, and %d letters are left", changed, err, letter.ID, id, len(r.deadLetters()))
		}
	})
}

func TestCommandDuringAWriteIsAnsweredAndTheCursorStillSyncedWithinASecond(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.onWrite = func(context.Context, int, []string) error { time.Sleep(10 * time.Second); return nil }
		r.start().pushLetters("a")
		time.Sleep(time.Second)
		start := time.Now()
		if _, err := r.ChangeLetters(t.Context(), (*deadletter.Store).Drop, deadletter.Filter{}); err != nil || time.Since(start) > 0 {
			t.Errorf("the command took %v: %v", time.Since(start), err)
		}
		time.Sleep(9*time.Second + r.Spec.Limits.Linger + cursorSyncInterval)
		synctest.Wait()
		r.cutPowerAndRestart()
		r.wantDelivered("a")
	})
}

func TestSinkThatHangsDelaysAStopOnlyByItsGrace(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.sink.onWrite = func(context.Context, int, []string) error { time.Sleep(time.Hour); return nil }
		r.start().pushLetters("a")
		time.Sleep(time.Second)
		start := time.Now()
		r.cancel()
		r.running.Wait()
		if took := time.Since(start); took != guard.Grace {
			t.Errorf("the stop took %v", took)
		}
		r.wantHistory("open a") // and no Close while Write runs
		time.Sleep(time.Hour)
	})
}

func TestHoldingSinkLeavesTheCommonMemoryToOthersAndSendsTheSameBatchAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		// Each sink's own share is smaller than a batch.
		r.budget, r.factory.StableBatches = memory.NewBudget(6<<20, 1, 1, 100), true
		r.sink.answer(nil, errDestination, errDestination)
		r.start().pushLetters("a")
		time.Sleep(time.Second)
		r.pushLetters("bc")
		time.Sleep(r.Spec.Limits.Linger)
		synctest.Wait()
		r.pushLetters("d")
		synctest.Wait()
		other := r.budget.NewSink()
		if s := r.Snapshot(); !s.Holding || s.Oldest.IsZero() || !other.Take(1<<20, memory.Spare) {
			t.Errorf("it keeps memory of the common part, or is shown as %+v", s)
		}
		r.wantDelivered("a", "b", "c", "d") // although the other keeps it all
		r.wantHistory("open a bc close open bc close open bc d")
	})
}
