package compress

import (
	"time"

	"github.com/penstock-buffer/penstock/codecs/compression"
)

// candidates are auto's choices, lightest first. The other codecs cost more time
// than one of these, for about the same size.
var candidates = [...]compression.Method{{Codec: compression.None}, {Codec: compression.S2}, {Codec: compression.Zstd, Level: 1}}

// warmUp lists the candidates for the first batches. The cost of a byte is learned
// from neighbouring blocks that differ in size, so each codec follows a raw block.
var warmUp = [...]int{0, 1, 0, 2, 0, 1, 0, 2, 0, 1, 0, 2, 0}

const (
	// tinyBlock is a page: the disk writes no less, so compression saves nothing.
	tinyBlock = 4096
	// A candidate is judged by its last triesKept.
	triesKept = 5
	// Trials come at least minTrialGap batches apart, and those of one candidate
	// cost at most one part in trialCostRatio of all batches' time.
	minTrialGap    = 16
	trialCostRatio = 400
	// Measurements are noisy, so the choice could flap, or spend processor time for
	// no gain. A heavier candidate is therefore taken only if it is cheaper by
	// takeMargin at the disk's cautious price, and kept while it is cheaper by
	// keepMargin at the likely one. It must also win switchAfter batches in a row.
	takeMargin  = 0.05
	keepMargin  = 0.025
	switchAfter = 8
	// cpuWeight adds unpacking to the time spent packing: each sink's reader does
	// it on the same processors.
	cpuWeight = 1.5
	// overlapping is about how many batches are in the pipeline when they overlap.
	overlapping = 3
)

// chooser picks the method that gets a batch on disk soonest: the time spent
// compressing, plus what the disk charges for the bytes that remain. It keeps
// the other candidates measured by giving them a real batch now and then, which
// also shows the disk blocks of other sizes. It reads no clock.
type chooser struct {
	disk     *DiskCost
	measures [len(candidates)]measure
	current  int
	used     int // by the batch being packed

	// best has been the cheapest candidate for the last bestStreak batches.
	best, bestStreak     int
	warmedUp, sinceTrial int
}

type measure struct {
	nanosPerByte, sizeRatio window
	// sinceTried is the nanoseconds of all batches since its last try.
	sinceTried float64
}

// costs are each candidate's nanoseconds for one batch.
type costs [len(candidates)]float64

func (c *chooser) choose(size int, overlaps bool) compression.Method {
	c.used = c.pick(float64(size), overlaps)
	return candidates[c.used]
}

func (c *chooser) pick(size float64, overlaps bool) int {
	if c.warmedUp < len(warmUp) {
		c.warmedUp++
		return warmUp[c.warmedUp-1]
	}
	likely, cautious := c.disk.prices()
	likelyCosts := c.costsAt(likely, size)
	c.reconsider(likelyCosts, c.costsAt(cautious, size))
	return c.trialOrCurrent(likelyCosts, overlaps)
}

func (c *chooser) costsAt(p price, size float64) (each costs) {
	for i := range c.measures {
		m := &c.measures[i]
		each[i] = p.fixed + size*(cpuWeight*m.nanosPerByte.median()+p.perByte*m.sizeRatio.median())
	}
	return each
}

func (c *chooser) reconsider(likely, cautious costs) {
	best := 0
	for i := 1; i < len(candidates); i++ {
		if i <= c.current && likely[i] < (1-keepMargin)*likely[best] || i > c.current && cautious[i] < (1-takeMargin)*cautious[best] {
			best = i
		}
	}
	if best != c.best {
		c.best, c.bestStreak = best, 0
	}
	c.bestStreak++
	if c.bestStreak >= switchAfter {
		c.current = best
	}
}

// trialOrCurrent returns the current candidate, unless another is due for a trial.
// One is due once the time since its last try is trialCostRatio times what the
// trial would add. Of several, the one that has waited longest goes first.
func (c *chooser) trialOrCurrent(each costs, overlaps bool) int {
	c.sinceTrial++
	elapsed := each[c.current]
	if overlaps {
		elapsed /= overlapping
	}
	picked, waited := c.current, 0.0
	for i := range c.measures {
		m := &c.measures[i]
		m.sinceTried += elapsed
		if i != c.current && c.sinceTrial >= minTrialGap && m.sinceTried >= max(waited, trialCostRatio*(each[i]-each[c.current])) {
			picked, waited = i, m.sinceTried
		}
	}
	if picked != c.current {
		c.sinceTrial = 0
	}
	return picked
}

// learn takes the result of the method that choose returned.
func (c *chooser) learn(size, packed int, took time.Duration) {
	m := &c.measures[c.used]
	m.sinceTried = 0
	m.nanosPerByte.add(float64(took)/float64(size), triesKept)
	m.sizeRatio.add(min(1, float64(packed)/float64(size)), triesKept)
}
