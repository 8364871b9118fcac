package simdisk

import (
	"slices"
	"syscall"
)

// PageSize is the unit in which the medium goes bad.
const PageSize = 4096

// FlipBit damages the medium, and any cached copy, at an offset of a file.
func (d *Disk) FlipBit(path string, offset int64, bit uint) error {
	return d.damage(path, offset, func(c *content) {
		d.note("bit %d flipped at %d of %s", bit, offset, path)
		c.alter(offset, offset+1, func(b byte) byte { return b ^ 1<<bit })
	})
}

// ZeroTail clears a file from an offset on, and keeps its size.
func (d *Disk) ZeroTail(path string, offset int64) error {
	return d.damage(path, offset, func(c *content) {
		d.note("zeroed from %d of %s", offset, path)
		c.alter(offset, c.size(), zero)
	})
}

// SpoilPage loses the page that holds an offset. Reads of it fail with EIO until it
// is cut off or written to, and a write leaves zeros in the rest of it.
func (d *Disk) SpoilPage(path string, offset int64) error {
	return d.damage(path, offset, func(c *content) {
		start := offset - offset%PageSize
		d.note("the page at %d of %s goes bad", start, path)
		c.alter(start, start+PageSize, zero)
		c.badPages = append(c.badPages, start)
	})
}

// HasBadPage reports whether some page of a file cannot be read.
func (d *Disk) HasBadPage(path string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(path)
	return err == nil && len(n.content.badPages) > 0
}

func zero(byte) byte { return 0 }

func (d *Disk) damage(path string, offset int64, harm func(*content)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(path)
	if err == nil && (offset < 0 || offset >= n.content.size()) {
		err = syscall.EINVAL
	}
	if err == nil {
		harm(&n.content)
	}
	return pathError("damage", path, err)
}

// alter changes a range in every copy, so that no power cut or eviction undoes it.
func (c *content) alter(from, to int64, replace func(byte) byte) {
	apply := func(data []byte, offset int64) {
		for at := max(from-offset, 0); at < min(to-offset, int64(len(data))); at++ {
			data[at] = replace(data[at])
		}
	}
	apply(c.cached, 0)
	apply(c.durable, 0)
	for _, change := range c.pending {
		apply(change.data, change.offset)
	}
}

func pageOverlaps(from, to int64) func(page int64) bool {
	return func(page int64) bool { return from < page+PageSize && page < to }
}

func (c *content) isBad(from, to int64) bool {
	return slices.ContainsFunc(c.badPages, pageOverlaps(from, to))
}
