package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

// The disk reports success, so only the audit after a power cut can tell.
func TestDroppedSyncsAreCaught(t *testing.T) {
	const seeds = 20
	for _, call := range []simdisk.Call{simdisk.Sync, simdisk.SyncDir} {
		caught := 0
		for seed := range uint64(seeds) {
			w := play(t, seed, func(w *world) {
				w.ignored = call
				w.simulate(3)
			})
			if slices.ContainsFunc(w.violations, func(v violation) bool {
				return v.promise == nothingVanishes && strings.HasPrefix(v.detail, "durable record")
			}) {
				caught++
			}
		}
		if t.Logf("without %s, %d of %d seeds lose a durable ack", call, caught, seeds); caught == 0 {
			t.Errorf("the simulation does not notice that %s does nothing", call)
		}
	}
}
