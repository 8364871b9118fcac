package wab

import (
	"testing"
	"testing/synctest"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

func TestReaderIsWokenByASyncAndSeesNothingBeforeIt(t *testing.T) {
	r := newRig(t).open()
	r.write(2)
	reader, wake := r.log.NewReader(Position{}), make(chan struct{}, 1)
	reader.Notify(wake)
	if got := r.read(reader); got != "" || len(wake) > 0 {
		t.Fatalf("before the sync: read %q, and woken %d times", got, len(wake))
	}
	r.sync()
	r.write(1)
	if got := r.read(reader); got != "1-20" || len(wake) == 0 {
		t.Fatalf("after the sync: read %q, and woken %d times", got, len(wake))
	}
}

func TestReaderResumesInsideABlockAndCrossesSegments(t *testing.T) {
	r := newRig(t).open()
	first := r.fill()
	r.fill()
	r.wantRead(Position{first.Number, first.Run, 13}, "14-80")
}

func TestDamageCostsOnlyTheRecordsThatItTouches(t *testing.T) {
	flip := func(offset int64) func(*rig, string) error {
		return func(r *rig, path string) error { return r.disk.FlipBit(path, offset, 0) }
	}
	for name, c := range map[string]struct {
		harm func(r *rig, path string) error
		want string
	}{
		"a first header": {flip(20), "1-40 lost:41-50 51-120"},
		"a body":         {flip(pageSize + 100), "1-50 lost:51-60 61-120"},
		"a last byte":    {flip(segmentSize - 1), "1-70 lost:71-80 81-120"},
		"a file cut short": {func(r *rig, path string) error {
			content, _ := r.disk.ReadFile(path)
			return r.disk.WriteFile(path, content[:2*pageSize+1])
		}, "1-60 lost:61-80 81-120"},
		"a file removed": {func(r *rig, path string) error { return r.log.FS.Remove(path) }, "1-40 lost:41-80 81-120"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).open()
			r.fill()
			middle := r.fill()
			r.fill()
			r.must(c.harm(r, r.path(middle)))
			r.wantRead(Position{}, c.want)
			r.damage = nil
			r.open().wantRead(Position{}, c.want)
		})
	}
}

// spoilSecondPage makes a page of a file unreadable, under any later name too.
func (r *rig) spoilSecondPage(path string) {
	names := map[string]bool{path: true}
	r.disk.Inject(func(op simdisk.Op) simdisk.Fault {
		switch {
		case names[op.Path] && op.Call == simdisk.Rename:
			names[op.To] = true
		case names[op.Path] && op.Call == simdisk.Read && op.Offset < 2*pageSize && op.Offset+op.Size > pageSize:
			return simdisk.Fault{Kind: simdisk.IOError}
		}
		return simdisk.Fault{}
	})
}

func TestUnreadablePageIsDamageButAnUnreadableDiskIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).open()
		segment, reader := r.fill(), r.log.NewReader(Position{})
		r.disk.Inject(failing(simdisk.Read, simdisk.IOError))
		if _, _, err := reader.Next(); err == nil || len(r.damage) > 0 {
			t.Fatalf("with every read failing: %v, and reported %v", err, r.damage)
		}
		r.spoilSecondPage(r.path(segment))
		if got, want := r.read(reader), "1-10 lost:11-20 21-40"; got != want {
			t.Errorf("read %q, want %q", got, want)
		}
	})
}
