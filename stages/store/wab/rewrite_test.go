package wab

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

func TestPowerCutAfterCompactionLeavesOneCopyOfTheSegment(t *testing.T) {
	r := newRig(t).open()
	segment := r.fill()
	original, err := r.disk.ReadFile(r.path(segment))
	r.must(err)
	var sealIsDurable, replaced bool
	r.disk.Inject(func(op simdisk.Op) simdisk.Fault {
		replaced = replaced || op.Call == simdisk.Rename && strings.HasSuffix(op.Path, copyName)
		sealIsDurable = sealIsDurable || op.Call == simdisk.SyncDir && !replaced
		return simdisk.Fault{}
	})
	r.compact(segment)
	r.disk.SetSurvival(simdisk.KeepNames)
	r.cutPower()
	// The simulated disk keeps renames to one name in order, which disk.FS does
	// not promise. So the test itself undoes a seal that was not yet durable.
	if !sealIsDurable {
		segment.Sealed = false
		r.plant(segment.Name(), original)
	}
	r.open().wantRead(Position{}, "1-40")
	if segments, backlog := r.log.Segments(), r.log.Backlog(Position{}); segments != 1 || backlog != 40 {
		t.Errorf("the log has %d records in %d segments, want 40 in 1", backlog, segments)
	}
}

func TestSegmentIsNotFreedWhileItIsBeingCompacted(t *testing.T) {
	r := newRig(t).open()
	segment := r.fill()
	rewrite := r.log.ClaimRewrite(time.Now())
	r.deliver(segment)
	r.wantRead(Position{}, "1-40")
	r.must(rewrite.Close())
	r.deliver(segment)
	r.wantRead(Position{}, "")
}
