package wiring_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/wiring/config"
)

func TestStreamsAndShardsThatAreNotUsedTakeLittleDisk(t *testing.T) {
	t.Parallel()
	const limit = 100 << 20
	for name, c := range map[string]struct{ streams, shards int }{"ten streams": {10, 1}, "256 shards": {0, 256}} {
		onDiskRig(t, name, 1, func(t *testing.T, r *diskRig) {
			r.disk.SetCapacity(3 * limit) // it is held in memory
			r.settings.SegmentSize, r.settings.Shards = config.Default().SegmentSize, c.shards
			for i := range c.streams {
				stream := fmt.Sprint("s", i)
				r.settings.Streams, r.settings.Sinks = append(r.settings.Streams, config.Stream{Name: stream}), append(r.settings.Sinks, "rig:#name="+stream+"&stream="+stream)
			}
			r.start()
			time.Sleep(time.Minute)
			if used := r.disk.Used(); used >= limit || r.parts.Readiness() != nil {
				t.Errorf("%d MiB are used, and readiness is %v", used>>20, r.parts.Readiness())
			}
		})
	}
}
