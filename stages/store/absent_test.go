package store

import "testing"

func TestReturningSinkIsCountedOnceAgainstTheCap(t *testing.T) {
	r := newRig(t)
	r.must(r.sink.SyncCursors())
	r.must(r.folder.MarkAbsent("events", "sink"))
	r.restart()
	r.must(r.sink.SyncCursors())
	held, err := r.stream.Layout.Size(r.disk.Inspect())
	r.must(err)
	if counted := r.stream.Snapshot().Bytes; counted != held {
		t.Errorf("%d bytes are counted, and the folder holds %d", counted, held)
	}
}
