package store

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

// Under fake time, a wait at a mutex would never end.
func TestTwoReleasesOfTheReserveTakeTurnsOnASlowDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.disk.Inject(simdisk.Script(simdisk.Rule{Call: simdisk.Remove, Fault: simdisk.Fault{Delay: time.Second}}))
		start := time.Now()
		var releases sync.WaitGroup
		releases.Go(r.stream.reserve.release)
		releases.Go(r.stream.reserve.release)
		releases.Wait()
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("two removals of a second each took %s of fake time", took)
		}
	})
}
