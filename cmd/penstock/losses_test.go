package main_test

import (
	"bytes"
	"os"
	"slices"
	"testing"
)

func TestLetterThatARequeueFindsDamagedIsStillReportedAfterIt(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"running", "restarted", "stopped"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, picky, smallSegments...)
			server := s.serve()
			reject(t, server, "poison first", "poison second", "poison third")
			if when != "running" {
				stop(t, server)
			}
			path := s.files("*.dead")[0]
			content := read(t, path)
			content[bytes.Index(content, []byte("second"))] ^= 1
			write(t, path, content)

			s.web.set(accepting)
			if when == "restarted" {
				server = s.serve()
				awaitLog(t, server, path)
			}
			s.run("dead-letters", "requeue").succeeds("2 dead letters requeued")
			if when == "stopped" {
				server = s.serve()
			}
			s.web.await([]string{"poison first", "poison third"})
			if when != "stopped" {
				awaitLog(t, server, path)
				if lost := server.Metric("penstock_wab_damaged_records_total"); lost != 1 {
					t.Errorf("%v records are counted as lost, want 1", lost)
				}
			}
			stop(t, server)
			s.run("verify").fails("found damage in 1 place")
			must(t, os.Remove(s.files("*.damaged")[0]))
			s.run("verify").succeeds("sound")
		})
	}
}

func TestZeroedEndOfALetterFileIsReported(t *testing.T) {
	t.Parallel()
	for _, after := range []string{"a stop", "a stop with a backlog", "a kill"} {
		t.Run("after "+after, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, picky, "--segment-size", "1MiB")
			server := s.serve()
			push(t, server.Socket, series("poison", 20)...)
			server.AwaitDelivery()
			if after == "a stop with a backlog" {
				s.web.set(refusing)
				push(t, server.Socket, "waiting")
			}
			if after == "a kill" {
				server.Kill()
			} else {
				stop(t, server)
			}
			path := s.files("*.dead")[0]
			content := read(t, path)
			clear(content[len(content)-4096:])
			write(t, path, content)

			s.run("verify").fails("found damage in 1 place")
			server = s.serve()
			awaitLog(t, server, path)
			if server.Metric("penstock_wab_damaged_records_total") == 0 {
				t.Error("the loss is not counted")
			}
			stop(t, server)
			s.run("verify").fails("found damage in 1 place")
			wantSame(t, linesOf(s.run("dead-letters", "export", "--format", "lines").stdout), series("poison", 16))
		})
	}
}

// oneToASegment returns records of which no two fit in one of smallSegments.
func oneToASegment(name string, count int) []string {
	records := series(name, count)
	for i, record := range records {
		records[i] = record + record
	}
	return records
}

func TestDeletedSegmentIsReportedWhileOthersPointToIt(t *testing.T) {
	t.Parallel()
	original, records := newSite(t, refusing, smallSegments...), oneToASegment("r", 9)
	for run := range slices.Chunk(records, 3) {
		original.hold(run)
	}
	for name, lost := range map[string][]int{"the first": {0}, "one inside a run": {1}, "the last of a run": {2}, "the first of a run": {3}, "a whole run": {3, 4, 5}, "the first run": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := original.clone(t, accepting)
			segments := s.files("*.wab")
			for _, index := range lost {
				must(t, os.Remove(segments[index]))
			}
			s.run("verify").fails("found damage")
			server := s.serve()
			s.web.await(slices.Delete(slices.Clone(records), lost[0], lost[0]+len(lost)))
			if server.Metric("penstock_wab_damaged_records_total") == 0 {
				t.Errorf("the loss is not counted:\n%s", server.Output())
			}
		})
	}
}
