package main_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

func TestThousandsOfSegmentsDrainWithFewDescriptors(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--segment-size", "4KiB")
	shard := filepath.Join(s.streamDir(), "shard-0")
	must(t, os.MkdirAll(shard, 0o700))
	var records []string
	for run, n := wab.NewRun(rand.Reader), uint64(1); n <= 5000; n++ {
		segment := wab.Segment{Number: n, Run: run, First: n, Last: n, Sealed: true}
		records = append(records, fmt.Sprint("record ", n))
		write(t, filepath.Join(shard, segment.Name()), forgeBlock(segment, n, n-1, records[n-1]))
	}

	limited := exec.Command("sh", slices.Concat(
		[]string{"-c", `ulimit -n 64 && exec "$@"`, "sh", testbed.Binary(t), "serve", "--data-dir", s.dir, "--metrics-addr", "off"}, s.settings())...)
	server, socket := testbed.Start(t, limited), filepath.Join(s.dir, "penstock.sock")
	server.AwaitListening("unix", socket)
	push(t, socket, "acked while all the others wait")
	s.web.set(accepting)
	s.web.await(append(records, "acked while all the others wait"))
	if code := server.Stop(); code != 0 || len(s.files("*.wab")) > 0 || strings.Contains(server.Output(), "too many open files") {
		t.Errorf("exited %d, with %d segments left", code, len(s.files("*.wab")))
	}
}

func TestBacklogDrainsThroughChangesOfSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--compact-after", "1ms")
	var connections [][]string
	for round, flags := range []string{
		"--compression zstd-9 --segment-size 1MiB --shards 3",
		"--compression none --segment-size 4KiB --shards 1 --max-disk 100MiB",
		"--compression lz4 --segment-size 64KiB --shards 4",
		"--compression s2 --shards 2 --max-disk 20MiB",
		"--compression zlib --segment-size 8KiB",
	} {
		server := s.serve(strings.Fields(flags)...)
		for connection := range 4 {
			connections = append(connections, series(fmt.Sprintf("round%d.%d", round, connection), 12))
			push(t, server.Socket, connections[len(connections)-1]...)
		}
		if round%2 == 0 {
			server.Kill()
		} else {
			stop(t, server)
		}
	}
	// The last cap is below what the folder already holds.
	s.web.set(accepting)
	server := s.serve("--max-disk", "32KiB", "--segment-size", "4KiB")
	server.AwaitDelivery()
	got := s.web.got()
	wantSame(t, sorted(got), sorted(slices.Concat(connections...)))
	for _, records := range connections {
		wantSame(t, slices.DeleteFunc(slices.Clone(got), func(r string) bool { return !slices.Contains(records, r) }), records)
	}
	awaitReadiness(t, server)
	push(t, server.Socket, "later")
	s.web.await(append(got, "later"))
}

func TestCursorsFollowNamesAndNotURLsOrOrder(t *testing.T) {
	t.Parallel()
	s, other, moved := newSite(t, accepting), newReceiver(t, accepting), newReceiver(t, accepting)
	first, second := series("first", 3), series("second", 3)
	withPassword := func(r *receiver, password string) string {
		r.demand(password)
		return strings.Replace(r.url, "//", "//app:"+password+"@", 1)
	}
	server := s.serve("--sink", withPassword(s.web, "old")+"#name=web", "--sink", other.url+"#name=other")
	push(t, server.Socket, first...)
	server.AwaitDelivery()
	s.web.demand("new")
	push(t, server.Socket, second...)
	other.await(slices.Concat(first, second))
	s.web.awaitAttempt()
	stop(t, server)

	// The buffer still holds records that other has had, so a lost or swapped cursor would show.
	server = s.serve("--sink", moved.url+"/v2#name=other", "--sink", withPassword(s.web, "new")+"#name=web")
	push(t, server.Socket, "third")
	server.AwaitDelivery()
	wantSame(t, s.web.got(), slices.Concat(first, second, []string{"third"}))
	wantSame(t, moved.got(), []string{"third"})
}

func TestStopDoesNotWaitForATroubledSinkAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, m := range map[string]mood{"refusing": refusing, "hanging": hanging, "backing off": throttling} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Waiting out the time-out or the throttle would outlast the test's patience.
			s, records := newSite(t, m, "--drain-on-stop", "200ms"), series("r", 5)
			server := s.serve("--sink", s.sink()+"&timeout=1h")
			push(t, server.Socket, records...)
			s.web.awaitAttempt()
			stop(t, server)

			s.web.set(accepting)
			s.drain().succeeds("5 records delivered, 0 waiting, 0 dead letters")
			wantSame(t, s.web.got(), records)
		})
	}
}

func TestLoneRecordIsDeliveredWithoutAnotherBehindIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, accepting, smallSegments...)
	server := s.serve()
	var records []string
	// 4,044 bytes fill a segment exactly.
	for i, size := range []int{10, 4044, 4043, 4045, 2000, 1992, 10, 9000, 10} {
		records = append(records, strings.Repeat(fmt.Sprint(i), size))
		push(t, server.Socket, records[i])
		s.web.await(records)
	}
}

func TestCleanRestartsRepeatNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, accepting, smallSegments...)
	out := filepath.Join(t.TempDir(), "out.txt")
	var records []string
	for round := range 20 {
		server := s.serve("--drain-on-stop", "1m", "--sink", s.sink(), "--sink", "file://"+out+"#format=lines")
		batch := series(fmt.Sprint("round", round), round%3*2)
		push(t, server.Socket, batch...)
		records = append(records, batch...)
		stop(t, server)
	}
	wantSame(t, s.web.got(), records)
	wantSame(t, linesOf(string(read(t, out))), records)
	if left := s.files("*.wab"); len(left) > 0 {
		t.Errorf("a clean stop left %q", left)
	}
}

func TestSecondServerTouchesNeitherFolderNorSocket(t *testing.T) {
	t.Parallel()
	s, records := newSite(t, refusing, smallSegments...), series("r", 6)
	first := s.serve()
	push(t, first.Socket, records[:2]...)
	socketBefore, err := os.Stat(first.Socket)
	must(t, err)

	elsewhere := filepath.Join(filepath.Dir(s.dir), "other")
	s.refusedStart(s.settings()...).fails(s.dir)
	s.refusedStart(s.settings("--socket", elsewhere+".sock")...).fails("another penstock is using the data folder")
	s.refusedStart(s.settings("--data-dir", elsewhere, "--socket", first.Socket)...).fails(first.Socket)
	s.drain().fails("another penstock is using the data folder")
	if made, _ := filepath.Glob(elsewhere + "*"); len(made) > 0 {
		t.Errorf("the second server left %q", made)
	}
	if socket, err := os.Stat(first.Socket); err != nil || !os.SameFile(socket, socketBefore) {
		t.Errorf("the socket was replaced: %v", err)
	}
	s.run("metrics").succeeds("penstock_")
	s.run("segments").succeeds("unsealed") // recovery would have sealed it
	push(t, first.Socket, records[2:4]...)

	first.Kill()
	s.web.set(accepting)
	push(t, s.serve().Socket, records[4:]...)
	s.web.await(records)
}
