package main_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

func (s *site) skip(args ...string) result {
	return s.run(append([]string{"sink", "skip"}, args...)...)
}

// receivedAt returns when a record that is still in the buffer was received.
func (s *site) receivedAt(record string) string {
	rows := rowsOf(s.t, s.run("cat").succeeds().stdout)
	return rows[slices.IndexFunc(rows, func(r row) bool { return r.Payload == record })].Time
}

// withAndWithoutAServer runs a test twice, to give its command both ways.
func withAndWithoutAServer(t *testing.T, test func(t *testing.T, running bool)) {
	t.Parallel()
	for name, running := range map[string]bool{"running": true, "stopped": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, running)
		})
	}
}

func TestSkipGivesUpOneSinksBacklogAndNothingElse(t *testing.T) {
	withAndWithoutAServer(t, func(t *testing.T, running bool) {
		s, other, records := newSite(t, picky, smallSegments...), newReceiver(t, refusing), series("r", 8)
		s.flags = append(s.flags, "--sink", s.sink(), "--sink", other.url+"#name=other")
		server := s.serve()
		letter := push(t, server.Socket, "poison")
		awaitLog(t, server, "the sink rejects records")
		s.web.set(refusing)
		ids := push(t, server.Socket, records...)
		if !running {
			stop(t, server)
		}
		s.skip("web").fails(`this would give up 8 records of the sink "web" for good; add --yes`)
		skipped := s.skip("web", "--yes", "--json").succeeds()
		if got := decode[map[string]int](t, skipped.stdout); !maps.Equal(got, map[string]int{"records": 8}) {
			t.Errorf("printed %s", skipped.stdout)
		}
		if running {
			awaitLog(t, server, ids[7])
			if counted := server.Metric("penstock_sink_skipped_records_total", `sink="web"`); counted != 8 {
				t.Errorf("%v records are counted as skipped", counted)
			}
			s.skip("web", "--yes").succeeds("0 records given up")
			server.Kill()
		} else {
			skipped.expect(0, skipped.stderr, []string{"after " + letter[0], "through " + ids[7]})
		}

		s.web.set(accepting)
		other.set(accepting)
		server = s.serve()
		push(t, server.Socket, "later")
		s.web.await([]string{"later"})
		other.await(slices.Concat([]string{"poison"}, records, []string{"later"}))
		wantSame(t, s.letters().ids(), letter)
		if damaged := server.Metric("penstock_wab_damaged_records_total"); damaged != 0 {
			t.Errorf("%v records were called damaged", damaged)
		}
	})
}

func TestSkipUntilATimeKeepsTheRestInEveryShard(t *testing.T) {
	withAndWithoutAServer(t, func(t *testing.T, running bool) {
		s, old, kept := newSite(t, refusing, append([]string{"--shards", "3"}, smallSegments...)...), series("old", 12), series("kept", 12)
		s.flags = append(s.flags, "--sink", s.sink()+"&batch-records=2")
		server := s.serve()
		for records := range slices.Chunk(slices.Concat(old, kept), 4) { // connections take the shards in turn
			push(t, server.Socket, records...)
		}
		if !running {
			stop(t, server)
		}
		s.skip("web", "--until", "2001-01-01", "--yes").succeeds("0 records given up")
		s.skip("web", "--until", s.receivedAt(kept[0])).fails("would give up 12 records")
		s.skip("web", "--until", s.receivedAt(kept[0]), "--yes").succeeds("12 records given up")
		s.web.set(accepting)
		if !running {
			server = s.serve()
		}
		server.AwaitDelivery()
		wantSame(t, sorted(s.web.got()), kept)
	})
}

func TestSkipNeverSplitsABatchThatMayBeStored(t *testing.T) {
	withAndWithoutAServer(t, func(t *testing.T, running bool) {
		s, records := newSite(t, refusing, smallSegments...), series("r", 6)
		s.hold(records, "--sink", "file:///dev/null/never#name=web")
		server := s.serve()
		s.web.awaitAttempt()
		if !running {
			stop(t, server)
		}
		const why = "shard 0 is left as it is: --until falls inside a batch"
		s.skip("web", "--until", s.receivedAt(records[2])).fails("0 records", why)
		skipped := s.skip("web", "--until", s.receivedAt(records[2]), "--yes").succeeds("0 records given up")
		skipped.expect(0, skipped.stderr, []string{why})
		s.web.set(accepting)
		if !running {
			s.serve()
		}
		s.web.await(records)
		wantSame(t, s.web.snapshot(&s.web.keys), distinct(s.web.snapshot(&s.web.turnedAway)))
	})
}

func TestSkipDoesNotWaitForAWriteInFlight(t *testing.T) {
	t.Parallel()
	s := newSite(t, hanging, smallSegments...)
	server := s.serve("--sink", s.sink()+"&timeout=1h")
	push(t, server.Socket, series("r", 7)...)
	s.web.awaitAttempt()
	s.skip("web", "--yes").succeeds("7 records given up")
	server.AwaitDelivery()
	push(t, server.Socket, "later")
	server.Kill()
	s.web.set(accepting)
	s.drain().succeeds()
	wantSame(t, s.web.got(), []string{"later"})
}

var skipAdvice = regexp.MustCompile("`penstock (sink skip [^`]+)`")

func TestUnreadableSegmentIsGivenUpByTheCommandInTheStatus(t *testing.T) {
	t.Parallel()
	var unprivileged []string
	if os.Geteuid() == 0 { // root reads a file whatever its mode
		unprivileged = []string{testbed.Need(t, "setpriv"), "--bounding-set", "-dac_override,-dac_read_search"}
	}
	for name, c := range map[string]struct {
		index  int
		killed bool
	}{
		"a sealed one": {index: 1}, "the last": {index: 2}, "an unsealed one": {index: 2, killed: true},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutAServer(t, func(t *testing.T, running bool) {
				s, records := newSite(t, refusing, smallSegments...), oneToASegment("r", 3)
				s.flags = append(s.flags, "--sink", s.sink()+"&batch-records=1")
				server := s.serve()
				push(t, server.Socket, records...)
				if c.killed {
					server.Kill()
				} else {
					stop(t, server)
				}
				path := s.files("*.wab")[c.index]
				must(t, os.Chmod(path, 0))

				s.web.set(accepting)
				server = s.serveUnder(unprivileged...)
				push(t, server.Socket, "meanwhile")
				var advice []string
				testbed.Eventually(t, func() error {
					status := s.run("status", "--json").stdout
					if advice = skipAdvice.FindStringSubmatch(status); advice == nil || !strings.Contains(status, path) || !strings.Contains(advice[1], "--until") {
						return fmt.Errorf("the status does not name the file and the command: %s", status)
					}
					return nil
				})
				s.web.await(records[:c.index])
				if !running {
					server.Kill()
				}
				if said, err := under(unprivileged, s.command(strings.Fields(advice[1]+" --yes")...)).CombinedOutput(); err != nil || !strings.Contains(string(said), "1 record given up") {
					t.Fatalf("%s: %v: %s", advice[1], err, said)
				}
				if !running {
					server = s.serveUnder(unprivileged...)
				}
				// Enough to reuse any file that was freed.
				producer, later := dial(t, server.Socket, impatient), series("later", 20)
				for _, record := range later {
					must(t, producer.Push(t.Context(), []byte(record)))
				}
				s.web.await(slices.Concat(records[:c.index], records[c.index+1:], []string{"meanwhile"}, later))
			})
		})
	}
}

func TestMistakeInASkipGivesUpNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, smallSegments...)
	declared := s.holdInStream("clicks", "audit")
	s.hold([]string{"order"}, append(declared, "--sink", s.sink(), "--sink", s.web.url+"#name=audit&stream=clicks")...)
	before := fingerprint(t, s.dir)
	for _, names := range [][]string{nil, {""}, {"web", "audit"}, {"http://app:hunter2@localhost"}} {
		if r := s.skip(append(names, "--yes")...).fails("takes the name of one sink"); strings.Contains(r.stderr, "hunter2") {
			t.Errorf("the password is shown: %s", r.stderr)
		}
	}
	for want, args := range map[string][]string{
		`no sink "wbe"; the nearest is "web"`:         {"wbe"},
		`no stream "clikcs"; the nearest is "clicks"`: {"web", "--stream", "clikcs"},
		`the stream "clicks" has no sink "web"`:       {"web", "--stream", "clicks"},
		"--stream":                                    {"web", "--stream", ""},
		"--until is empty":                            {"web", "--until", ""},
		`--until: "yesterday" is not a time`:          {"web", "--until", "yesterday"},
		`"-2h"`:                                       {"web", "--until", "-2h"},
	} {
		s.skip(append(args, "--yes")...).fails(want)
	}
	if r := s.run("sink", "skpi", "web"); r.code == 0 {
		t.Errorf("a misspelt command succeeded: %s", r.stdout)
	}
	if !maps.Equal(before, fingerprint(t, s.dir)) {
		t.Error("a refusal changed the folder")
	}
	s.skip("audit", "--yes").succeeds("1 record given up")
	s.skip("web", "--stream", "default").fails("would give up 1 record")
}
