package main_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

func TestMistypedDataFolderIsNeverMade(t *testing.T) {
	t.Parallel()
	s, empty := newSite(t, accepting), t.TempDir()
	for _, line := range []string{
		"segments", "verify", "cat", "drain", "forget web --yes",
		"dead-letters list", "dead-letters export", "dead-letters requeue", "dead-letters drop --yes",
	} {
		s.run(strings.Fields(line)...).fails("there is no data folder " + s.dir)
		s.run(append(strings.Fields(line), "--data-dir", empty)...).fails("is not a data folder")
	}
	s.run("set", "compression", "lz4").fails("no server is running")
	made, _ := filepath.Glob(filepath.Dir(s.dir) + "/*")
	if inside, _ := os.ReadDir(empty); len(made)+len(inside) > 0 {
		t.Errorf("the commands made %q and %v", made, inside)
	}
}

type segmentList struct {
	Segments []struct {
		Shard   int            `json:"shard"`
		Path    string         `json:"path"`
		State   string         `json:"state"`
		Records int            `json:"records"`
		FirstID string         `json:"first_id"`
		Waiting map[string]int `json:"waiting"`
	} `json:"segments"`
}

func TestReadingAKilledServersFolderShowsAllAndChangesNothing(t *testing.T) {
	t.Parallel()
	s, out := newSite(t, accepting, smallSegments...), filepath.Join(t.TempDir(), "out.jsonl")
	server := s.serve("--sink", s.sink(), "--sink", "file://"+out, "--sink", newReceiver(t, refusing).url+"#name=down")
	sent := []string{"plain", "\"quoted\" \\ <&> é\t\x7f", "\xff\xfe not UTF-8"}
	ids := push(t, server.Socket, sent...)
	s.web.await(sent)
	s.web.set(refusing)
	held := append(series("held", 6), "two\nlines")
	ids = append(ids, push(t, server.Socket, held...)...)
	testbed.Eventually(t, func() error {
		if backlog := server.Metric("penstock_sink_backlog_records", `sink="file"`); backlog > 0 {
			return fmt.Errorf("%v records wait for the file", backlog)
		}
		return nil
	})
	s.web.awaitAttempt() // which follows the saving of its cursor
	server.Kill()
	before := fingerprint(t, s.dir)

	listed := decode[segmentList](t, s.run("segments", "--json").succeeds().stdout).Segments
	records, waiting := 0, 0
	for _, segment := range listed {
		if segment.FirstID != ids[records] || segment.Waiting["down"] != segment.Records {
			t.Errorf("%+v should start at %s, and all wait for down", segment, ids[records])
		}
		records, waiting = records+segment.Records, waiting+segment.Waiting["web"]
	}
	if records != 10 || waiting != 7 || len(listed) != len(s.files("*.wab")) || listed[len(listed)-1].State != "unsealed" {
		t.Errorf("listed %+v", listed)
	}
	s.run("segments").succeeds("STREAM", ids[0], "10 records")
	s.run("verify").succeeds("sound: 10 records")

	exported, delivered := rowsOf(t, s.run("cat").succeeds().stdout), rowsOf(t, string(read(t, out)))
	if len(exported) != 10 || fmt.Sprint(exported) != fmt.Sprint(delivered) {
		t.Errorf("cat printed\n%.2000v\nand the file sink\n%.2000v", exported, delivered)
	}
	wantSame(t, linesOf(s.run("cat", "--sink", "web", "--format", "lines").fails("line feed", ids[9], "--format json").stdout), held[:6])
	s.run("cat", "--sink", "wbe").fails(`the nearest is "web"`)
	s.run("cat", "--format", "line").fails(`the nearest is "lines"`)
	s.run("segments", "--stream", "defaul").fails(`the nearest is "default"`)
	s.run("dead-letters", "list").succeeds("0 dead letters")
	if !maps.Equal(before, fingerprint(t, s.dir)) {
		t.Error("reading changed the folder")
	}
}

func TestReadingBesideABusyServerFindsNoDamage(t *testing.T) {
	t.Parallel()
	// Segments are sealed, compacted, freed and recycled all the while.
	s := newSite(t, accepting, "--segment-size", "4KiB", "--compression", "none", "--compact-after", "1ms", "--max-disk", "1MiB")
	server := s.serve("--sink", s.sink()+"&batch-records=3&linger=0s")
	producer, pushing := dial(t, server.Socket, client.Options{}), make(chan struct{})
	go func() {
		defer close(pushing)
		var err error
		for i := 1; err == nil; i++ {
			err = producer.Push(t.Context(), fmt.Appendf(nil, "%d %s", i, strings.Repeat("x", 1100)))
		}
	}()
	defer func() { _ = producer.Close(); <-pushing }()

	for round, seen := 0, 0; round < 15 || seen == 0; round++ {
		s.run("verify").succeeds()
		s.run("segments").succeeds()
		last := 0
		for _, record := range linesOf(s.run("cat", "--format", "lines").succeeds().stdout) {
			number, _ := strconv.Atoi(strings.Fields(record)[0])
			if seen++; number <= last {
				t.Fatalf("record %d follows %d", number, last)
			}
			last = number
		}
	}
}

func TestDrainSaysWhyASinkHoldsAndWaitsForIt(t *testing.T) {
	t.Parallel()
	s, records := newSite(t, refusing), series("r", 5)
	s.hold(records)
	// The receiver has this port, so a drain that listened could not start.
	taken := strings.TrimPrefix(s.web.url, "http://")
	begin := func() *testbed.Process {
		drain := testbed.Start(t, s.command(append([]string{"drain"}, s.settings("--metrics-addr", taken, "--log-level", "error", "--drain-on-stop", "0s")...)...))
		testbed.Eventually(t, func() error {
			if said := drain.Output(); !strings.Contains(said, "holding") || !strings.Contains(said, "502") || !strings.Contains(said, "web") {
				return fmt.Errorf("it said %q", said)
			}
			return nil
		})
		return drain
	}

	drain := begin()
	s.run("health").fails("no server is running")
	s.run("dead-letters", "requeue").fails("another penstock is using")
	drain.Signal(syscall.SIGINT)
	if code := drain.Wait(); code != 1 || !strings.Contains(drain.Output(), "5 waiting") || !strings.Contains(drain.Output(), "the rest stays in the buffer") {
		t.Fatalf("an interrupted drain exited %d", code)
	}

	drain = begin()
	s.web.set(accepting)
	if code := drain.Wait(); code != 0 || !strings.Contains(drain.Output(), "sink web: 5 records delivered, 0 waiting") {
		t.Fatalf("the drain exited %d", code)
	}
	wantSame(t, s.web.got(), records)
	s.run("segments").succeeds("no segments")
}

func TestWritingCommandsRefuseAnotherUsersFolder(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing)
	s.hold([]string{"waiting"})
	streams := filepath.Join(s.dir, "streams")
	must(t, os.Chmod(streams, 0o755)) // so that a user other than root can still read it
	must(t, asRoot(t, "chown", "4321", streams).Run())
	t.Cleanup(func() { must(t, asRoot(t, "chown", fmt.Sprint(os.Geteuid()), streams).Run()) })
	s.drain().fails("belongs to user 4321")
	s.run("dead-letters", "requeue").fails("belongs to user 4321")
	s.run("verify").succeeds()
}

func TestSetCompressionChangesTheNextBlock(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--compression", "none", "--segment-size", "64KiB")
	server, was := s.serve(), "none"
	for _, codec := range []string{"lz4", "s2", "zlib", "zstd-7", "none"} {
		s.run("set", "compression", codec).succeeds("compression is "+codec, "it was "+was)
		push(t, server.Socket, series(codec, 1)...)
		was = codec
	}
	s.run("set", "compression", "zsdt").fails(`the nearest is "zstd"`)
	s.run("set", "compression").fails("takes one codec")
	stop(t, server)
	var got []compression.Codec
	for _, segment := range s.segments("shard-0") {
		for _, b := range segment.blocks {
			got = append(got, b.Codec)
		}
	}
	if want := []compression.Codec{compression.LZ4, compression.S2, compression.Zlib, compression.Zstd, compression.None}; !slices.Equal(got, want) {
		t.Errorf("the blocks have the codecs %v, want %v", got, want)
	}
}
