package simdisk

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// content is a file's bytes. Applying pending to durable gives cached, unless a
// failed sync has dropped some of it.
type content struct {
	cached, durable []byte
	pending         []change
	badPages        []int64 // by offset
}

// change is a write, widened to whole sectors, or a change of size alone.
type change struct {
	at     uint64 // on the disk's clock
	offset int64
	data   []byte
	size   int64 // of the file afterwards
}

func (c *content) size() int64 { return int64(len(c.cached)) }

func resized(b []byte, size int64) []byte {
	if size <= int64(len(b)) {
		return b[:size]
	}
	return append(b, make([]byte, size-int64(len(b)))...)
}

func (c *content) write(at uint64, p []byte, offset int64) {
	if len(p) == 0 {
		return
	}
	end := offset + int64(len(p))
	c.cached = resized(c.cached, max(c.size(), end))
	copy(c.cached[offset:], p)
	c.badPages = slices.DeleteFunc(c.badPages, pageOverlaps(offset, end))
	from, to := offset/SectorSize*SectorSize, min((end+SectorSize-1)/SectorSize*SectorSize, c.size())
	c.pending = append(c.pending, change{at, from, bytes.Clone(c.cached[from:to]), c.size()})
}

func (c *content) resize(at uint64, size int64) {
	if size != c.size() {
		c.cached = resized(c.cached, size)
		c.badPages = slices.DeleteFunc(c.badPages, func(page int64) bool { return page >= size })
		c.pending = append(c.pending, change{at: at, size: size})
	}
}

func applied(b []byte, changes []change) []byte {
	for _, change := range changes {
		b = resized(b, change.size)
		copy(b[change.offset:], change.data)
	}
	return b
}

// before returns the changes that a sync which began at that time covers.
func (c *content) before(at uint64) []change {
	if later := slices.IndexFunc(c.pending, func(change change) bool { return change.at > at }); later >= 0 {
		return c.pending[:later]
	}
	return c.pending
}

func (c *content) sync(began uint64) {
	covered := c.before(began)
	c.durable, c.pending = applied(c.durable, covered), c.pending[len(covered):]
}

// drop marks dirty pages clean without writing them, as Linux does when
// writeback fails. Changes of size stay in the journal.
func (c *content) drop() {
	for i := range c.pending {
		c.pending[i].data = nil
	}
}

func (c *content) evict() { c.cached = applied(bytes.Clone(c.durable), c.pending) }

// settle gives the size, and each sector by itself, one of the values that it
// has had since the last sync. Share is the chance of the newest.
func (c *content) settle(random *rand.Rand, share float64) {
	reach := func() int {
		switch {
		case share == 0 || len(c.pending) == 0:
			return 0
		case random.Float64() < share:
			return len(c.pending)
		default:
			return random.IntN(len(c.pending))
		}
	}
	sizeReach, sectorReach := reach(), map[int64]int{}
	for i, change := range c.pending {
		if i < sizeReach {
			c.durable = resized(c.durable, change.size)
		}
		for at := 0; at < len(change.data); at += SectorSize {
			sector := change.offset + int64(at)
			if _, drawn := sectorReach[sector]; !drawn {
				sectorReach[sector] = reach()
			}
			if i < sectorReach[sector] && sector < int64(len(c.durable)) {
				copy(c.durable[sector:], change.data[at:min(at+SectorSize, len(change.data))])
			}
		}
	}
	c.cached, c.pending = append(c.cached[:0], c.durable...), nil
}
