package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/penstock-buffer/penstock/stages/store/offline"
)

// simulate runs the seed's story: some lives, each with its faults and its end,
// and then one that must deliver all that is left.
func (w *world) simulate(lives int) {
	for w.lives < lives && !w.hasFailed() {
		if w.lives == 0 || chance(w.dice, 0.25) {
			w.drawSettings()
		}
		w.live(w.drawPlan())
		w.meanwhile()
	}
	w.finish()
}

func (w *world) live(p plan) {
	if w.disk.SetCapacity(-1); p.fullAtStart {
		w.fillDisk(0)
	}
	l := w.boot(p)
	if !l.isEnding() {
		for i := range p.producers {
			l.crowd.Go(func() { l.produce(l.diceFor("producer "+strconv.Itoa(i), 0)) })
		}
		if p.operates {
			l.crowd.Go(func() { l.operate(l.diceFor("operator", 0)) })
		}
		if p.fillsAfter > 0 && l.pause(p.fillsAfter) {
			w.fillDisk(w.dice.Int64N(w.settings.SegmentSize))
		}
		if l.pause(p.length / 2) {
			l.sinksDown.Store(p.sinksDown && chance(w.dice, 0.7))
			if chance(w.dice, 0.2) {
				w.disk.Evict()
			}
		}
		if l.pause(p.length/2) && p.calms {
			l.expectService()
		}
	}
	settled := l.calm.Load() && !l.isEnding()
	if settled && chance(w.dice, 0.4) {
		p.ending = byStop
	}
	l.end(p.ending)
	if settled && p.ending == byStop && !l.panicked.Load() {
		w.retireIdleSink()
	}
}

// retireIdleSink takes a sink that is owed nothing out of the settings, so that
// the next start forgets it.
func (w *world) retireIdleSink() {
	held, err := offline.Folder{FS: w.disk.Inspect(), Dir: dataDir}.Holdings(offline.Sink{Stream: "default", Name: w.sinks[0].name})
	if len(w.sinks) > 1 && err == nil && held.IsEmpty() {
		w.sinks = slices.Delete(w.sinks, 0, 1)
		w.locked(func() { w.tally.seen[sawSinkRetired]++ })
	}
}

// meanwhile is what happens while no server runs.
func (w *world) meanwhile() {
	time.Sleep(within(w.dice, 2*time.Second))
	switch {
	case chance(w.dice, 0.1):
		w.powerCut()
		w.audit(false)
	case chance(w.dice, 0.3):
		w.disk.Evict()
	}
	if chance(w.dice, 0.08) {
		w.damageMedia()
	}
}
