package migrate

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/wiring/config"
)

// backlog holds records 11 to 300 undelivered.
func backlog(t *testing.T) string {
	return files{
		"shard_2/seg_00000001.wab.sealed":    sealed(1, numbered(1, 10)),
		"shard_2/seg_00000001.wab.confirmed": marker(),
		"shard_2/seg_99999999.wab.sealed":    sealed(1, numbered(11, 150)),
		"shard_2/seg_100000000.wab":          append(active(1, numbered(151, 200)), 40, 0, 0),
		"shard_10/seg_00000001.wab.sealed":   sealed(2, numbered(201, 250)),
		"shard_10/seg_00000002.wab":          active(2, numbered(251, 300)),
		"shard_10/seg_00000003.wab":          nil,
		"dead_letter/dl_00000001.wab.sealed": sealed(1, numbered(901, 903)),
		"quarantine/shard_2__seg_7.wab":      []byte(strings.Repeat("noise", 10)),
		lockName:                             nil,
	}.writeTo(t, t.TempDir())
}

func wantRecords(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d records, want %d in order: %.200s", len(got), len(want), strings.Join(got, " "))
	}
}

func wantError(t *testing.T, job Import, said string) Report {
	t.Helper()
	report, err := job.Run()
	if err == nil || !strings.Contains(err.Error(), said) {
		t.Errorf("got %v, want %q", err, said)
	}
	return report
}

func TestTheRealCommandsDeliverWeirsBacklogOnce(t *testing.T) {
	weir, dataDir, out := backlog(t), testbed.ShortDir(t), filepath.Join(t.TempDir(), "out")
	before := fingerprint(t, weir)
	serve := func() *testbed.Server {
		return testbed.Serve(t, dataDir, "--segment-size", "64KiB", "--sink", "file://"+out+"#format=lines")
	}
	wantRun := func(s *testbed.Server, succeeds bool, want string, args ...string) {
		t.Helper()
		if output, err := s.Run("", args...); (err == nil) != succeeds || !strings.Contains(output, want) {
			t.Fatalf("%q: got %v and %q, want %q", args, err, output, want)
		}
	}
	server := serve()
	wantRun(server, true, "acked", "push", "--record", "earlier")
	wantRun(server, false, "penstock is running", "migrate-weir", "--wab-dir", weir)
	server.AwaitDelivery()
	server.Stop() // frees the segment, so only the cursor has its number
	wantRun(server, false, `no stream "orders"`, "migrate-weir", "--wab-dir", weir, "--stream", "orders")
	wantRun(server, true, `290 records imported
skipped 3 bytes of unfinished records, as a crash leaves them
not imported (dead letters): dead_letter/dl_00000001.wab.sealed, 3 readable records
'weir-ctl dl requeue' can send those to Penstock's socket
not imported (quarantined): quarantine/shard_2__seg_7.wab, 0 readable records
`, "migrate-weir", "--wab-dir", weir)
	wantRun(server, true, "sound", "verify")
	for _, record := range []string{"later", "last"} {
		server = serve()
		wantRun(server, true, "acked", "push", "--record", record)
		server.AwaitDelivery()
		server.Stop()
		wantRun(server, true, "0 records imported\n290 records were imported before", "migrate-weir", "--wab-dir", weir)
	}
	delivered, err := os.ReadFile(out)
	must(t, err)
	wantRecords(t, strings.Split(string(delivered), "\n"), slices.Concat([]string{"earlier"}, numbered(11, 300), []string{"later", "last", ""}))
	if after := fingerprint(t, weir); after != before {
		t.Errorf("weir's folder was\n%s\nand is\n%s", before, after)
	}
}

// crashAt runs an import that dies before that disk operation, if it has one.
func crashAt(medium *simdisk.Disk, weir string, operation int, powerCut bool) (crashed bool) {
	process := medium.Boot()
	medium.Inject(func(simdisk.Op) simdisk.Fault {
		if operation--; operation == -1 && powerCut {
			medium.PowerCut()
		} else if operation == -1 {
			process.Kill()
		}
		return simdisk.Fault{}
	})
	defer medium.Inject(nil)
	_, _ = importOf(weir, process, "/data").Run()
	return operation < 0
}

func TestAnImportThatDiesAnywhereTakesEachRecordOnce(t *testing.T) {
	weir := backlog(t)
	for variant := range 8 {
		firstCut, secondCut, deliverBetween := variant&1 != 0, variant&2 != 0, variant&4 != 0
		operation := 0
		for crashed := true; crashed; operation++ {
			medium := simdisk.New(uint64(variant<<16 + operation))
			var got []string
			crashed = crashAt(medium, weir, operation, firstCut)
			if deliverBetween {
				got = drain(t, medium.Inspect(), "/data")
			}
			crashAt(medium, weir, operation*7%50, secondCut)
			_, err := importOf(weir, medium.Boot(), "/data").Run()
			must(t, err)
			medium.PowerCut()
			if got = append(got, drain(t, medium.Inspect(), "/data")...); !slices.Equal(got, numbered(11, 300)) {
				t.Fatalf("variant %d, operation %d: got %d records", variant, operation, len(got))
			}
		}
		if operation < 50 {
			t.Fatalf("an import had only %d operations", operation)
		}
	}
}

func TestOnlyNewRecordsAreImportedAfterWeirRanAgain(t *testing.T) {
	dataDir := t.TempDir()
	first := files{"shard_00/seg_00000001.wab": active(1, numbered(1, 5))}.writeTo(t, t.TempDir())
	moved := files{"shard_00/seg_00000001.wab.sealed": sealed(1, numbered(1, 8)), "shard_00/seg_00000002.wab": active(1, numbered(9, 9))}.writeTo(t, t.TempDir())
	// Another weir has segments of the same numbers, made at other times.
	other := active(1, numbered(10, 12))
	other[8]++
	for _, weir := range []string{first, moved, files{"shard_00/seg_00000001.wab": other}.writeTo(t, t.TempDir())} {
		_, err := importOf(weir, disk.OS{}, dataDir).Run()
		must(t, err)
	}
	elsewhere := importOf(moved, disk.OS{}, dataDir)
	elsewhere.Stream = config.Stream{Name: "orders", MaxDisk: 1 << 20}
	if report, err := elsewhere.Run(); err != nil || report.Imported != 0 || report.ImportedBefore != 9 {
		t.Errorf("another stream got %+v, %v", report, err)
	}
	wantRecords(t, drain(t, disk.OS{}, dataDir), numbered(1, 12))
}

func TestDamageIsReportedAndTheRestImported(t *testing.T) {
	flipped, badMarker := sealed(1, numbered(1, 3)), marker()
	second := len(active(1, numbered(1, 1)))
	flipped[second+10]++
	badMarker[5]++
	weir, dataDir := files{
		"shard_00/seg_00000001.wab.sealed":    flipped,
		"shard_00/seg_00000002.wab.sealed":    []byte(strings.Repeat("noise", 10)),
		"shard_00/seg_00000003.wab.sealed":    sealed(1, numbered(4, 5)),
		"shard_00/seg_00000003.wab.confirmed": badMarker,
	}.writeTo(t, t.TempDir()), t.TempDir()
	output, err := exec.Command(testbed.Binary(t), "migrate-weir", "--wab-dir", weir, "--data-dir", dataDir).CombinedOutput()
	for _, want := range []string{
		"4 records imported", fmt.Sprintf("seg_00000001.wab.sealed, 49 bytes at offset %d: a record fails its CRC", second),
		"seg_00000002.wab.sealed, 50 bytes at offset 0: not a weir segment", "the marker fails its CRC, so its segment is imported", "damaged in 3 places",
	} {
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("got %v and %s\nwant a failure with %q", err, output, want)
		}
	}
	wantRecords(t, drain(t, disk.OS{}, dataDir), append(numbered(1, 1), numbered(3, 5)...))
}

func TestAnImportStopsAtTheCapAndGoesOnLater(t *testing.T) {
	weir := files{"shard_00/seg_00000001.wab.sealed": sealed(1, numbered(1, 800))}.writeTo(t, t.TempDir())
	fsys := simdisk.New(1).Boot()
	job := importOf(weir, fsys, "/data")
	job.Stream.MaxDisk = 32 << 10
	report := wantError(t, job, "reached its max-disk of 32 KiB")
	got := drain(t, fsys, "/data")
	if len(got) == 0 || int(report.Imported) != len(got) {
		t.Errorf("%d records are held, and %d reported", len(got), report.Imported)
	}
	_, err := job.Run()
	must(t, err)
	wantRecords(t, append(got, drain(t, fsys, "/data")...), numbered(1, 800))
}

func TestAnImportRefusesWhatWouldBeUnsafe(t *testing.T) {
	weir, dataDir := backlog(t), t.TempDir()
	before := fingerprint(t, weir)
	job := importOf(weir, disk.OS{}, dataDir)
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(weir, link))
	wantError(t, importOf(weir, disk.OS{}, filepath.Join(link, "new", "data")), "lies in weir's")
	wantError(t, importOf(filepath.Join(weir, "shard_2"), disk.OS{}, dataDir), "no shard_NN folder")
	wantError(t, importOf(filepath.Join(weir, "missing"), disk.OS{}, dataDir), "cannot read weir's folder")

	lock, err := os.Open(filepath.Join(weir, lockName))
	must(t, err)
	must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	wantError(t, job, "weir is running")
	must(t, lock.Close())
	if fingerprint(t, weir) != before {
		t.Error("weir's folder changed")
	}

	must(t, os.Remove(lock.Name()))
	job.WeirSocket = filepath.Join(testbed.ShortDir(t), "weir.sock")
	listener, err := net.Listen("unix", job.WeirSocket)
	must(t, err)
	wantError(t, job, "weir is running")
	must(t, listener.Close())

	newer := files{"shard_00/seg_00000001.wab": active(3, numbered(1, 1))}.writeTo(t, t.TempDir())
	wantError(t, importOf(newer, disk.OS{}, dataDir), "format 3 is unknown")
	wantRecords(t, drain(t, disk.OS{}, dataDir), nil)

	job.Progress = func(_, _ int64) { files{"shard_2/seg_100000001.wab": nil}.writeTo(t, weir) }
	wantError(t, job, "changed during the import")
	files{"streams/default/" + "weir-import.json": []byte("{")}.writeTo(t, dataDir)
	wantError(t, job, "cannot tell what was imported before")
}
