package store

import (
	"testing"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

func TestWrittenCursorSurvivesAKillAndASyncedOneAPowerCut(t *testing.T) {
	set := func(*Cursor) error { return nil }
	for name, c := range map[string]struct {
		save     func(*Cursor) error
		powerCut bool
		backlog  uint64
	}{
		"set, killed":        {set, false, 4},
		"written, killed":    {(*Cursor).Write, false, 1},
		"written, power cut": {(*Cursor).Write, true, 4},
		"synced, power cut":  {(*Cursor).Sync, true, 1},
	} {
		r := newRig(t)
		r.must(r.push(10))
		r.advance(3)
		r.must(c.save(r.cursor))
		if c.powerCut {
			r.disk.SetSurvival(simdisk.KeepNothing)
			r.disk.PowerCut()
		}
		if got := r.restart().sink.Backlog(); got != c.backlog {
			t.Errorf("%s: the backlog is %d, want %d", name, got, c.backlog)
		}
	}
}

func TestOnlyASyncedCursorFreesASegment(t *testing.T) {
	r := newRig(t)
	wantSegments := func(when string, want int) {
		t.Helper()
		r.must(r.log.FreeDelivered())
		if got := r.log.Segments(); got != want {
			t.Fatalf("%s: %d segments, want %d", when, got, want)
		}
	}
	r.must(r.push(10))
	r.must(r.cursor.Sync())
	r.advance(4)
	wantSegments("set", 1)
	r.disk.Inject(simdisk.Script(simdisk.Rule{Call: simdisk.Sync, Times: 1, Fault: simdisk.Fault{Kind: simdisk.LostSync}}))
	if r.cursor.Write() == nil {
		t.Fatal("a write that would free a segment did not sync")
	}
	wantSegments("after a failed sync", 1)
	r.restart()
	wantSegments("loaded from the cache", 1)
	r.must(r.sink.SyncCursors())
	wantSegments("synced", 0)
}

func TestNewSegmentIsNumberedPastEveryCursor(t *testing.T) {
	r := newRig(t)
	for range 3 {
		r.must(r.push(10))
		r.advance(4)
		r.must(r.cursor.Write())
		r.must(r.log.FreeDelivered())
	}
	r.must(r.restart().push(10)) // no file is left to tell the last number
	if got := r.sink.Backlog(); got != 4 {
		t.Errorf("the sink sees %d of 4 new records", got)
	}
}
