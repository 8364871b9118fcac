package store

import (
	"testing"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

func TestPowerCutWhileFreeingLeavesNoGapBetweenSegments(t *testing.T) {
	const segments = 6
	for seed := range uint64(30) {
		r := (&rig{t: t, disk: simdisk.New(seed)}).restart()
		for range segments {
			r.must(r.push(10)) // too small to be recycled
		}
		r.cursor.Set(cursor.State{Position: wab.Position{Segment: segments}})
		r.must(r.cursor.Sync())
		r.must(r.log.FreeDelivered())
		r.disk.PowerCut()
		left, err := wab.List(r.disk.Inspect(), r.log.Dir)
		r.must(err)
		if first := left[0].Number; int(first)+len(left)-1 != segments {
			t.Fatalf("seed %d left %d segments from number %d", seed, len(left), first)
		}
	}
}
