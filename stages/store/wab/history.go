package wab

import (
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// syncHistory remembers recent syncs, so that traces can time the bridge from
// the moment that a record became readable.
type syncHistory struct {
	recent [512]syncMark
	count  uint
}

type syncMark struct {
	run         sinksdk.Run
	first, last uint64
	at          time.Time
}

func (h *syncHistory) add(mark syncMark) {
	h.recent[h.count%uint(len(h.recent))] = mark
	h.count++
}

// SyncedAt returns when a record was synced, if that was recent.
func (r *Reader) SyncedAt(id sinksdk.ID) (time.Time, bool) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	h, run, seq := &r.log.syncs, id.Run(), id.Seq()
	for back := range min(h.count, uint(len(h.recent))) {
		if mark := &h.recent[(h.count-1-back)%uint(len(h.recent))]; mark.first <= seq && seq <= mark.last && mark.run == run {
			return mark.at, true
		}
	}
	return time.Time{}, false
}
