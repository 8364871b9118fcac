package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/penstock-buffer/penstock/stages/store/offline"
)

// simulate runs one seed: some lives, each with its faults and its end,
// and then one that must deliver all that is left.
func (w *world) simulate(lives int) {
	for w.lives < lives && !w.hasFailed() {
		if w.lives == 0 || chance(w.rng, 0.25) {
			w.drawSettings()
		}
		w.live(w.drawPlan())
		w.betweenLives()
	}
	w.finish()
}

func (w *world) live(p plan) {
	w.disk.SetCapacity(-1)
	if p.fullAtStart {
		w.fillDisk(0)
	}
	l := w.boot(p)
	if !l.isEnding() {
		for i := range p.producers {
			l.clients.Go(func() { l.produce(l.rngFor("producer "+strconv.Itoa(i), 0)) })
		}
		if p.retries {
			l.clients.Go(func() { l.retry(l.rngFor("retrying producer", 0)) })
		}
		if p.httpProducers > 0 {
			l.clients.Go(l.serveHTTP)
		}
		if p.operates {
			l.clients.Go(func() { l.operate(l.rngFor("operator", 0)) })
		}
		if p.fillsAfter > 0 && l.pause(p.fillsAfter) {
			w.fillDisk(w.rng.Int64N(w.settings.SegmentSize))
		}
		if l.pause(p.length / 2) {
			l.sinksDown.Store(p.sinksDown && chance(w.rng, 0.7))
			if chance(w.rng, 0.2) {
				w.disk.Evict()
			}
		}
		if l.pause(p.length/2) && p.checksService {
			l.expectService()
		}
	}
	settled := l.faultsOff.Load() && !l.isEnding()
	if settled && chance(w.rng, 0.4) {
		p.ending = byStop
	}
	l.end(p.ending)
	if settled && p.ending == byStop && !l.panicked.Load() {
		w.retireIdleSink()
	}
}

// retireIdleSink takes a sink with no backlog out of the settings, so that
// the next start forgets it.
func (w *world) retireIdleSink() {
	held, err := offline.Folder{FS: w.disk.Inspect(), Dir: dataDir}.Holdings(offline.Sink{Stream: "default", Name: w.sinks[0].name})
	if len(w.sinks) > 1 && err == nil && held.IsEmpty() {
		w.sinks = slices.Delete(w.sinks, 0, 1)
		w.locked(func() { w.coverage.seen[sawSinkRetired]++ })
	}
}

// betweenLives is what happens while no server runs.
func (w *world) betweenLives() {
	time.Sleep(randomDuration(w.rng, 2*time.Second))
	switch {
	case chance(w.rng, 0.1):
		w.powerCut()
		w.audit(false)
	case chance(w.rng, 0.3):
		w.disk.Evict()
	}
	if chance(w.rng, 0.08) {
		w.damageMedia()
	}
}
