package main_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

var onExt4 = flag.Bool("ext4", false, "fill an ext4 filesystem on a loop device, in place of a tmpfs")

// moveToSmallDisk gives the site an 8 MiB filesystem of its own.
func (s *site) moveToSmallDisk() {
	s.t.Helper()
	if runtime.GOOS != "linux" {
		testbed.Missing(s.t, "mounting a small filesystem needs Linux")
	}
	point := filepath.Dir(s.dir)
	mount := asRoot(s.t, "mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", point)
	if *onExt4 {
		image := filepath.Join(s.t.TempDir(), "image")
		must(s.t, exec.Command(testbed.Need(s.t, "mkfs.ext4"), "-q", "-m", "0", "-E", "root_owner", image, "8M").Run())
		mount = asRoot(s.t, "mount", "-o", "loop", image, point)
	}
	if output, err := mount.CombinedOutput(); err != nil {
		testbed.Missing(s.t, fmt.Sprintf("cannot mount a small filesystem: %v: %s", err, output))
	}
	s.t.Cleanup(func() { must(s.t, asRoot(s.t, "umount", "--lazy", point).Run()) })
}

// fillDisk takes every free byte but those to spare, and returns the filler's path.
func (s *site) fillDisk(spare int64) string {
	s.t.Helper()
	filler, err := os.CreateTemp(filepath.Dir(s.dir), "filler")
	must(s.t, err)
	defer func() { _ = filler.Close() }()
	var size int64
	for _, step := range []int{64 << 10, 1 << 10} {
		for err = nil; err == nil; {
			var n int
			n, err = filler.Write(make([]byte, step))
			size += int64(n)
		}
		if !disk.IsFull(err) {
			s.t.Fatal(err)
		}
		must(s.t, filler.Sync())
	}
	must(s.t, filler.Truncate(max(0, size-spare)))
	return filler.Name()
}

// pushUntilRefused returns the records that were acked first.
func pushUntilRefused(t *testing.T, socket string, records []string) []string {
	t.Helper()
	producer := dial(t, socket, impatient)
	for i, record := range records {
		if err := producer.Push(t.Context(), []byte(record)); errors.Is(err, client.ErrFull) {
			return records[:i:i]
		} else if err != nil {
			t.Fatalf("the refusal is not retryable: %v", err)
		}
	}
	t.Fatalf("all %d records were acked", len(records))
	return nil
}

func TestFullDiskRefusesAndThenServesWithoutARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--segment-size", "256KiB", "--compression", "none", "--compact-after", "off")
	s.moveToSmallDisk()
	server := s.serve()
	s.awaitSpare() // or its zeros, and not a push, might be what finds the disk full
	filler := s.fillDisk(50 << 10)
	// Records of several pages, so that the last write gets only part of its room.
	var large []string
	for _, record := range series("large", 400) {
		large = append(large, strings.Repeat(record, 21))
	}
	acked := pushUntilRefused(t, server.Socket, large)
	if status, why := server.Get("/readyz"); status == http.StatusOK || !strings.Contains(why, "full") {
		t.Errorf("/readyz answers %d %s", status, why)
	}
	if len(acked) == 0 || len(pushUntilRefused(t, server.Socket, series("meanwhile", 1))) > 0 {
		t.Errorf("%d were acked before the disk filled, and none may be after", len(acked))
	}

	must(t, os.Remove(filler))
	awaitReadiness(t, server)
	later := series("later", 5)
	push(t, server.Socket, later...)
	s.web.set(accepting)
	s.web.await(slices.Concat(acked, later))
}

func TestStartsAndDrainsWithNoFreeByteAndAPoisonRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, "--segment-size", "128KiB", "--compression", "none", "--compact-after", "off")
	s.moveToSmallDisk()
	good := series("good", 900)
	server := s.serve()
	push(t, server.Socket, append([]string{"poison"}, good...)...)
	server.Kill()
	s.fillDisk(0)

	s.web.set(picky)
	server = s.serve()
	s.web.await(good)
	awaitReadiness(t, server) // on the room that its own backlog gave back
	push(t, server.Socket, "later")
	s.web.await(append(good, "later"))
	wantSame(t, linesOf(s.run("dead-letters", "export", "--format", "lines").succeeds().stdout), []string{"poison"})
}

func (s *site) bytesHeld() (total int64) {
	for _, path := range s.files("*") {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestCapRefusesPushesAndEvictsNothing(t *testing.T) {
	t.Parallel()
	const limit = 128 << 10
	s := newSite(t, refusing, "--max-disk", fmt.Sprint(limit), "--compression", "none", "--compact-after", "off")
	server := s.serve()
	acked := pushUntilRefused(t, server.Socket, series("r", 500))
	if status, why := server.Get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(why, "--max-disk") {
		t.Errorf("/readyz answers %d %s", status, why)
	}
	if status, _ := server.Get("/livez"); status != http.StatusOK {
		t.Errorf("/livez answers %d", status)
	}
	for range 10 {
		acked = append(acked, pushUntilRefused(t, server.Socket, series("over", 1))...)
	}
	if held := s.bytesHeld(); held > limit || len(acked) < limit/2/len(acked[0]) {
		t.Errorf("%d records in %d bytes under a cap of %d", len(acked), held, limit)
	}

	s.web.set(accepting)
	awaitReadiness(t, server)
	push(t, server.Socket, "later")
	s.web.await(append(acked, "later"))
}

func TestKillsNearTheCapLeaveTheAccountsRight(t *testing.T) {
	t.Parallel()
	const limit = 256 << 10
	s := newSite(t, refusing, "--max-disk", fmt.Sprint(limit), "--segment-size", "8KiB", "--compression", "none", "--compact-after", "off")
	server := s.serve()
	acked := pushUntilRefused(t, server.Socket, series("fill", 500))
	server.Kill()

	for round := range 15 {
		// Small batches free a little room at a time, which the producer takes at once.
		s.web.set(accepting)
		server = s.serve("--sink", s.sink()+"&batch-records=2")
		producer, records := dial(t, server.Socket, client.Options{}), series(fmt.Sprint("round", round), 12)
		for _, record := range records[:3+round/2] {
			must(t, producer.Push(t.Context(), []byte(record)))
			acked = append(acked, record)
		}
		s.web.set(refusing)
		acked = append(acked, pushUntilRefused(t, server.Socket, series(fmt.Sprint("top", round), 500))...)
		s.web.set(accepting)
		producer.PushAsync(t.Context(), []byte("in flight"))
		server.Kill()
		_ = producer.Close() // the last push may be unfinished
		if held := s.bytesHeld(); held > limit {
			t.Fatalf("round %d: %d bytes under a cap of %d", round, held, limit)
		}
	}

	server = s.serve()
	server.AwaitDelivery()
	wantSame(t, slices.DeleteFunc(distinct(s.web.got()), func(r string) bool { return r == "in flight" }), sorted(acked))
	awaitReadiness(t, server)
	testbed.Eventually(t, func() error {
		reported, held := int64(server.Metric("penstock_wab_bytes_on_disk")), s.bytesHeld()
		if reported != held || len(s.files("*.wab")) > 0 {
			return fmt.Errorf("%d bytes are reported, and %d are in %q", reported, held, s.files("*"))
		}
		return nil
	})
}
