package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

const pageSize = 4096

// badPage is a page of a segment in which every read fails.
type badPage struct {
	stem   string
	offset int64
}

func (w *world) touchesBadPage(op simdisk.Op) (touches bool) {
	w.locked(func() {
		touches = slices.ContainsFunc(w.badPages, func(p badPage) bool {
			return strings.HasPrefix(op.Path, p.stem) && op.Offset < p.offset+pageSize && p.offset < op.Offset+op.Size
		})
	})
	return touches
}

// damageMedia flips a bit of some segment, or spoils a page, while no server runs.
func (w *world) damageMedia() {
	sizes := w.disk.Files(layout.Dir)
	maps.DeleteFunc(sizes, func(path string, size int64) bool { return size == 0 || !strings.HasSuffix(path, segmentSuffix) })
	if len(sizes) == 0 {
		return
	}
	path := oneOf(w.rng, slices.Sorted(maps.Keys(sizes))...)
	w.damage(path, w.rng.Int64N(sizes[path]), chance(w.rng, 0.3))
}

func (w *world) damage(path string, offset int64, wholePage bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, end := w.history.segmentAt(path), offset+1
	// With no page left to read, a file cannot be told from a disk that is
	// offline, and the server waits for it by design.
	if wholePage && !slices.ContainsFunc(w.badPages, func(p badPage) bool { return p.stem == s.stem }) {
		offset -= offset % pageSize
		end, w.badPages = offset+pageSize, append(w.badPages, badPage{s.stem, offset})
		w.disk.Notef("the page at %d of %s goes bad", offset, path)
		w.coverage.seen[sawBadPage]++
	} else {
		_ = w.disk.FlipBit(path, offset, w.rng.UintN(8)) // it was listed just now
		w.coverage.seen[sawFlippedBit]++
	}
	for _, b := range s.blocks {
		// Compaction leaves one block of a segment this small.
		b.damaged = b.damaged || s.compacted || b.offset < end && offset < b.end
	}
	s.run.damaged = true
	s.run.tearAtUnprovenDamage()
}

// tearAtUnprovenDamage allows the loss of a run's last group if damage there
// looks like a torn write: no seal and no sound block is sure to prove it synced.
func (r *run) tearAtUnprovenDamage() {
	var proven uint64
	for _, b := range r.blocks {
		if b.isSynced() && !b.damaged {
			proven = max(proven, b.Synced)
		}
	}
	torn := false
	for _, b := range r.blocks {
		torn = torn || b.damaged && b.First > proven && !b.segment.recovered
		b.torn = b.torn || torn
	}
}
