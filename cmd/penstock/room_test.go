package main_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// starved returns a stopped site with a backlog, on a disk where another program
// has taken the room of the released reserve.
func starved(t *testing.T) (s *site, backlog []string) {
	s = newSite(t, picky, "--segment-size", "256KiB", "--compression", "none", "--compact-after", "off")
	s.moveToSmallDisk()
	server := s.serve()
	reject(t, server, "poison old", "poison older")
	s.web.set(refusing)
	s.awaitSpare()
	s.fillDisk(0)
	backlog = pushUntilRefused(t, server.Socket, series("poison", 2000))
	stop(t, server)
	if left := s.files("reserve"); len(left) > 0 || len(backlog) == 0 {
		t.Fatalf("%d records were acked, and the reserve is %q", len(backlog), left)
	}
	s.fillDisk(0)
	return s, backlog
}

func TestDrainsToAnotherDiskAfterTheReleasedReserveIsTaken(t *testing.T) {
	t.Parallel()
	s, backlog := starved(t)
	out := filepath.Join(t.TempDir(), "out")
	s.drain("--sink", "file://"+out+"#format=lines&name=web").succeeds("0 waiting")
	wantSame(t, linesOf(string(read(t, out))), backlog)
}

func TestDrainsToANewSinkAfterTheReleasedReserveIsTaken(t *testing.T) {
	t.Parallel()
	s, backlog := starved(t)
	s.web.set(accepting)
	out := filepath.Join(t.TempDir(), "out")
	s.drain("--sink", s.sink(), "--sink", "file://"+out+"#format=lines").succeeds("0 waiting")
	if got := string(read(t, out)); !strings.HasSuffix(got, strings.Join(backlog, "\n")+"\n") {
		t.Errorf("%d records came for a backlog of %d", len(linesOf(got)), len(backlog))
	}
}

func TestBacklogCanBeSkippedAfterTheReleasedReserveIsTaken(t *testing.T) {
	t.Parallel()
	s, _ := starved(t)
	s.run("sink", "skip", "web", "--yes").succeeds("given up")
	s.drain().succeeds("0 records delivered, 0 waiting")
}

func TestEmptyBufferTakesAPushOfHalfItsCapAfterAnOutage(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--max-disk", "32MiB", "--shards", "4", "--compression", "none", "--compact-after", "off")
	server := s.serve()
	for range 4 { // connections take the shards in turn
		push(t, server.Socket, slices.Repeat([]string{strings.Repeat("x", 500<<10)}, 10)...)
	}
	s.web.set(accepting)
	for i := range 4 {
		server.AwaitDelivery()
		producer := dial(t, server.Socket, impatient)
		for _, record := range [][]byte{make([]byte, 16<<20), []byte("small")} {
			if err := producer.Push(t.Context(), record); err != nil {
				t.Fatalf("connection %d, %d bytes: %v", i, len(record), err)
			}
		}
	}
}

func TestLettersCanBeRequeuedAfterTheReleasedReserveIsTaken(t *testing.T) {
	t.Parallel()
	s, _ := starved(t)
	s.run("dead-letters", "requeue").succeeds("2 dead letters requeued")
}
