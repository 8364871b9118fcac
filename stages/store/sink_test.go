package store

import "testing"

func TestStopReportsAFileOfLettersThatWasRemoved(t *testing.T) {
	r := newRig(t)
	letters, err := r.reject(1)
	r.must(err)
	r.must(r.disk.Inspect().Remove(r.stream.Layout.DeadLetters("sink") + "/0000000000000001.dead"))
	letters.Close()
	if lost := r.stream.Snapshot().DamagedRecords; lost != 1 {
		t.Errorf("%d records are reported as lost, want 1", lost)
	}
}
