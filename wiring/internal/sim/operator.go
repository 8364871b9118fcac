package sim

import (
	"math/rand/v2"
	"time"

	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

// operate requeues and drops dead letters at random moments.
func (l *life) operate(rng *rand.Rand) {
	for range 1 + rng.IntN(4) {
		if !l.pause(randomDuration(rng, oneOf(rng, 5*time.Millisecond, 20*time.Millisecond, 200*time.Millisecond))) {
			return
		}
		sink, fraction := rng.IntN(len(l.sinks)), oneOf(rng, 0.5, 1)
		l.editLetters(sink, chance(rng, 0.25), func() bool { return chance(rng, fraction) })
	}
}

// editLetters drops or requeues the chosen dead letters of a sink.
func (l *life) editLetters(sink int, drop bool, chosen func() bool) {
	d, bridge := l.sinks[sink], l.stream().Bridges[sink]
	letters := l.readLetters(d)
	var filter deadletter.Filter
	l.locked(func() {
		for _, letter := range letters {
			if r := l.recognize(letter.payload); r != nil && !letter.requeued && chosen() {
				filter.IDs = append(filter.IDs, letter.id)
				d.outcomeOf(r).dropped = d.outcomeOf(r).dropped || drop
			}
		}
	})
	if len(filter.IDs) == 0 {
		return
	}
	change, what := (*deadletter.Store).Requeue, sawRequeue
	if drop {
		change, what = (*deadletter.Store).Drop, sawDrop
	}
	l.disk.Notef("%s begins for %s: %s", what, d.name, filter.IDs)
	count, err := bridge.ChangeLetters(l.ending, change, filter)
	l.disk.Notef("%s ends for %s: %d, %v", what, d.name, count, err)
	l.locked(func() { l.coverage.seen[what] += count })
}

func all() bool { return true }
