package bridge

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/memory"
)

// concurrent has three writes of two records in flight, each of which takes a second.
func (r *rig) concurrent(answer func(batch string) error) *rig {
	r.factory.StableBatches, r.factory.ConcurrentWrites, r.options = true, true, "in-flight=3&batch-records=2"
	r.sink.onWrite = func(_ context.Context, _ int, payloads []string) error {
		time.Sleep(time.Second)
		return answer(strings.Join(payloads, ""))
	}
	return r
}

// wantWrites compares the writes in any order, and each only once.
func (r *rig) wantWrites(want string) {
	r.t.Helper()
	calls := slices.DeleteFunc(strings.Fields(r.sink.history()), func(call string) bool { return call == "open" || call == "close" })
	if got := strings.Join(slices.Compact(slices.Sorted(slices.Values(calls))), " "); got != want {
		r.t.Fatalf("the writes were %s, want %s", got, want)
	}
}

func (r *rig) wantEachOnce(letters string) {
	r.t.Helper()
	time.Sleep(time.Minute)
	if got := strings.Join(slices.Sorted(slices.Values(r.sink.payloads())), ""); got != letters || r.Snapshot().Backlog > 0 || r.Snapshot().Holding {
		r.t.Fatalf("the sink has %s, want %s; %+v", got, letters, r.Snapshot())
	}
}

func failOn(batch string, down *atomic.Bool) func(string) error {
	down.Store(true)
	return func(sent string) error {
		if sent == batch && down.Load() {
			return errDestination
		}
		return nil
	}
}

func TestWritesOverlapOnceOneHasWorked(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.concurrent(func(string) error { return nil }).start().pushLetters("abcdefghijklmn")
		for _, want := range []uint64{0, 2, 8, 14} {
			time.Sleep(time.Second / 2)
			if got := r.Snapshot().Delivered; got != want {
				t.Fatalf("%d are delivered, want %d", got, want)
			}
			time.Sleep(time.Second / 2)
		}
	})
}

func TestRangesInFlightKeepTheirKeysThroughAPowerCutAndOtherSettings(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var down atomic.Bool
		r.concurrent(failOn("cd", &down)).start().pushLetters("abcdefghijklm")
		time.Sleep(time.Minute)
		r.wantWrites("ab cd ef gh")
		if s := r.Snapshot(); !s.Holding || s.Backlog != 11 {
			t.Errorf("the cursor passed a write that failed: %+v", s)
		}
		r.options = "batch-records=9"
		r.cutPowerAndRestart()
		down.Store(false)
		time.Sleep(time.Minute)
		r.wantWrites("ab cd ef gh ijklm")
	})
}

func TestWritesThatWorkedAreNotRepeatedAfterAnEarlierOneFails(t *testing.T) {
	t.Parallel()
	// Among 50 sinks, one that holds has too little memory to keep its batches.
	for name, sinks := range map[string]int{"kept": 1, "read again": 50} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(_ *testing.T, r *rig) {
				var down atomic.Bool
				r.budget = memory.NewBudget(64<<20, 1, 1, sinks)
				r.concurrent(failOn("cd", &down)).start().pushLetters("abcdefghij")
				time.Sleep(time.Minute)
				down.Store(false)
				r.wantEachOnce("abcdefghij")
				r.wantWrites("ab cd ef gh ij")
			})
		})
	}
}

func TestRejectedWriteInFlightIsSplitOnceItIsFirst(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.concurrent(func(batch string) error {
			if strings.Contains(batch, "f") {
				return sinksdk.Reject(errDestination)
			}
			return nil
		}).start().pushLetters("abcdefgh")
		r.wantEachOnce("abcdegh")
		if letters := r.deadLetters(); len(letters) != 1 || string(letters[0].Payload) != "f" {
			t.Errorf("the dead letters are %v", letters)
		}
	})
}

func TestThrottledWriteInFlightStopsNewOnes(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		var asked atomic.Bool
		r.concurrent(func(batch string) error {
			if batch == "gh" && !asked.Swap(true) {
				return sinksdk.RetryAfter(time.Minute, nil)
			}
			if batch != "ab" {
				time.Sleep(time.Second)
			}
			return nil
		}).start().pushLetters("abcdefghij")
		time.Sleep(time.Minute)
		r.wantWrites("ab cd ef gh")
		r.wantEachOnce("abcdefghij")
	})
}

func TestSinkThatSendsEachRecordHasOneInEachWrite(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.factory.PerRecord = func(sinksdk.Config) bool { return true }
		r.concurrent(func(string) error { return nil }).start().pushLetters("abcde")
		time.Sleep(2500 * time.Millisecond)
		r.wantWrites("a b c d e")
		r.wantEachOnce("abcde")
	})
}
