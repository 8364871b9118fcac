package store

import (
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

func TestFolderThatMovesDuringAnOperationIsNotTakenForADeletedFile(t *testing.T) {
	r := newRig(t)
	letters, err := r.reject(1)
	r.must(err)
	here, outsider := r.stream.Layout.Dir, r.disk.Inspect()
	r.disk.Inject(func(simdisk.Op) simdisk.Fault {
		r.disk.Inject(nil)
		r.must(outsider.Rename(here, here+".moved"))
		return simdisk.Fault{}
	})
	if _, err := letters.Requeue(deadletter.Filter{}); err == nil || !strings.Contains(err.Error(), "put it back") {
		t.Errorf("the requeue gave %v, want the moved folder named", err)
	}
	if lost := r.stream.Snapshot().DamagedRecords; lost != 0 {
		t.Errorf("%d records are reported as lost", lost)
	}
	r.must(outsider.Rename(here+".moved", here))
	if count, err := letters.Requeue(deadletter.Filter{}); count != 1 || err != nil {
		t.Errorf("%d letters were requeued once the folder was back: %v", count, err)
	}
}
