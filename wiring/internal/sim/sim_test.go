package sim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const defaultSeeds = 500

var (
	firstSeed = flag.Uint64("sim.first", 0, "the first seed")
	seedCount = flag.Uint64("sim.seeds", defaultSeeds, "how many seeds to run")
	lifeCount = flag.Int("sim.lives", 3, "how many faulty lives each seed has")
	logLines  = flag.Int("sim.log", 300, "how many of its last operations a failure prints")
)

// play runs a story in a bubble of fake time. A goroutine that the server leaves
// behind ends the bubble with a panic.
func play(t *testing.T, seed uint64, story func(*world)) (w *world) {
	defer func() {
		if value := recover(); value != nil {
			w.failf(bounded, "%v", value)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed)
		story(w)
	})
	return w
}

// report is the violations, after the operations that led to the first.
func (w *world) report() string {
	events := w.disk.Events()
	for i, e := range events {
		if strings.HasPrefix(e.Note, "VIOLATION") {
			events = events[:i]
			break
		}
	}
	var text strings.Builder
	for _, e := range events[max(0, len(events)-*logLines):] {
		fmt.Fprintln(&text, e)
	}
	for _, v := range w.violations {
		fmt.Fprintln(&text, "VIOLATION of", v)
	}
	return strings.ReplaceAll(text.String(), layout.Dir+"/", "")
}

func TestSeeds(t *testing.T) {
	const maxFailures = 10
	// Little is live and each boot allocates megabytes, so a heap of a fixed size saves
	// most collections and page faults.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(int64(64+96*runtime.GOMAXPROCS(0)) << 20))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var next, failures atomic.Uint64
	var mu sync.Mutex
	var workers sync.WaitGroup
	total := coverage{seen: map[event]int{}}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1); n <= *seedCount && failures.Load() < maxFailures; n = next.Add(1) {
				seed := *firstSeed + n - 1
				w := play(t, seed, func(w *world) { w.simulate(*lifeCount) })
				if w.hasFailed() {
					failures.Add(1)
					t.Errorf("seed %d:\n%srepeat with: go test ./wiring/internal/sim -run TestSeeds -cpu 1 -sim.first %d -sim.seeds 1 -sim.lives %d",
						seed, w.report(), seed, *lifeCount)
				}
				mu.Lock()
				total.add(&w.coverage)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d seeds from %d: %s", *seedCount, *firstSeed, &total)
	t.Log("seen:", total.seen)
	if missed := total.missed(); len(missed) > 0 && *seedCount >= defaultSeeds && !t.Failed() {
		t.Errorf("these never happened: %q", missed)
	}
}
