package deadletter

import (
	"crypto/rand"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// restart opens the store of a sink whose cursor is at that record of testRun.
func restart(t *testing.T, medium *simdisk.Disk, cursor uint64) *Store {
	t.Helper()
	s, err := Open(Options{
		FS: medium.Boot(), Dir: modelDir, Random: rand.Reader, Log: zap.NewNop(), Fits: func(_, _ int64) bool { return true },
		IsAhead: func(id sinksdk.ID) bool { return id.Run() == testRun && id.Seq() > cursor },
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// add stores a letter for each payload, numbered from 1.
func add(t *testing.T, s *Store, payloads ...string) {
	t.Helper()
	for i, payload := range payloads {
		if _, err := s.Add([]Letter{letterOf(uint64(i+1), []byte(payload), "no")}, false); err != nil {
			t.Fatal(err)
		}
	}
}

func requeueFrom(t *testing.T, s *Store, seq uint64) {
	t.Helper()
	if count, err := s.Requeue(Filter{Since: letterOf(seq, nil, "").RejectedAt}); count == 0 || err != nil {
		t.Fatalf("requeued %d letters: %v", count, err)
	}
}

func nextRequeued(t *testing.T, s *Store, begun sinksdk.Run) []sinksdk.Record {
	t.Helper()
	records, err := s.NextRequeued(begun)
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestBegunRequeueRunIsFinishedFirstSoNothingIsSentTwice(t *testing.T) {
	medium := simdisk.New(1)
	s := restart(t, medium, 3)
	add(t, s, "a", "b", "c")
	requeueFrom(t, s, 2)

	// A sink has one cursor for all requeued runs, so it remembers only the last.
	var cursor wab.Position
	var sent []string
	send := func(records []sinksdk.Record) {
		for _, record := range records {
			if !cursor.HasPassed(record.ID) {
				sent, cursor = append(sent, string(record.Payload)), wab.Position{Run: record.ID.Run(), Seq: record.ID.Seq()}
			}
		}
	}
	send(nextRequeued(t, s, cursor.Run)[:1])
	requeueFrom(t, s, 1)

	s = restart(t, medium, 3)
	for range 2 {
		send(nextRequeued(t, s, cursor.Run))
		if err := s.RemoveRequeued(cursor.Run); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"b", "c", "a"}; !slices.Equal(sent, want) {
		t.Errorf("sent %q, want %q", sent, want)
	}
}

func TestLetterThatAFailedSyncLeftInTheCacheIsDurableBeforeTheCursorPassesIt(t *testing.T) {
	medium, letter := simdisk.New(1), letterOf(1, []byte("a"), "no")
	s := restart(t, medium, 0)
	cannotCutItOff := simdisk.Rule{Call: simdisk.Truncate, Skip: 1, Times: 1, Fault: simdisk.Fault{Kind: simdisk.IOError}}
	medium.Inject(simdisk.Script(cannotCutItOff, simdisk.Rule{Call: simdisk.Sync, Times: 1, Fault: simdisk.Fault{Kind: simdisk.LostSync}}))
	if _, err := s.Add([]Letter{letter}, false); err == nil {
		t.Fatal("the sync did not fail")
	}
	if restart(t, medium, 0).FirstAhead([]sinksdk.Record{letter.Record}) != 0 {
		t.Fatal("the letter was not found ahead of the cursor")
	}
	medium.PowerCut()
	if got := restart(t, medium, 1).Totals().Letters; got != 1 {
		t.Errorf("the cursor has passed the record, and %d letters are left of it", got)
	}
}

func TestRequeuedRecordThatWasRejectedAgainIsNotSentAfterACrash(t *testing.T) {
	medium := simdisk.New(1)
	s := restart(t, medium, 2)
	add(t, s, "a", "b")
	requeueFrom(t, s, 1)
	rejected := Letter{Record: nextRequeued(t, s, sinksdk.Run{})[1], Reason: "still no"}
	if _, err := s.Add([]Letter{rejected}, true); err != nil {
		t.Fatal(err)
	}
	medium.PowerCut()
	s = restart(t, medium, 2)
	if at := s.FirstAhead(nextRequeued(t, s, rejected.ID.Run())); at != 1 {
		t.Errorf("the first record that has a letter is at %d, want 1: it would be sent and set aside twice", at)
	}
}

// reportsAtStart opens the store of a sink with a backlog, and returns the losses.
func reportsAtStart(t *testing.T, medium *simdisk.Disk, isAhead func(sinksdk.ID) bool) (causes []string) {
	t.Helper()
	_, err := Open(Options{
		FS: medium.Boot(), Dir: modelDir, Log: zap.NewNop(), HasBacklog: true, IsAhead: isAhead,
		Report: func(_, cause string, _ int) { causes = append(causes, cause) },
	})
	if err != nil {
		t.Fatal(err)
	}
	return causes
}

// With several shards, one's cursor can fall back over a letter while another's has passed a later one.
func TestTornAppendIsNoLossWhereverTheLettersAheadLie(t *testing.T) {
	medium := simdisk.New(1)
	s := restart(t, medium, 0)
	add(t, s, "a", "b", "c")
	if err := medium.FlipBit(filePath(modelDir, 1), s.Totals().Bytes-1, 0); err != nil {
		t.Fatal(err)
	}
	if got := reportsAtStart(t, medium, func(id sinksdk.ID) bool { return id.Seq() != 2 }); got != nil {
		t.Errorf("reported %q", got)
	}
}

func TestFileThatIsRemovedDuringTheStartIsReported(t *testing.T) {
	medium := simdisk.New(1)
	add(t, restart(t, medium, 0), "a")
	medium.Inject(func(op simdisk.Op) simdisk.Fault {
		if op.Call == simdisk.Open && op.Path == filePath(modelDir, 1) {
			_ = medium.Inspect().Remove(op.Path)
		}
		return simdisk.Fault{}
	})
	if got := reportsAtStart(t, medium, func(sinksdk.ID) bool { return false }); len(got) != 1 {
		t.Errorf("reported %q", got)
	}
}
