package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

var errKilled = errors.New("killed")

// untilKilled runs a step that a sync may end by panicking with errKilled.
func untilKilled(step func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			if err, _ = cause.(error); !errors.Is(err, errKilled) {
				panic(cause)
			}
		}
	}()
	return step()
}

// killInWrite leaves "a\nb\n" delivered, and the lines from c on written but not synced.
func (r *rig) killInWrite() {
	expect.NoError(r.t, r.start())
	expect.NoError(r.t, r.write(0, 2))
	r.flush = func(file *os.File) error {
		if file.Name() == r.path {
			panic(errKilled)
		}
		return nil
	}
	wantError(r.t, untilKilled(func() error { return r.write(2, 6) }), "killed")
	r.flush = nil
	r.kill()
}

const allLines = "a\nb\nc\nd\ne\nf\n"

// afterPowerCut draws what a disk may hold: the synced length or any up to the
// cached one, with each piece either as synced or as cached.
func afterPowerCut(t *rapid.T, synced, cached []byte, piece int) []byte {
	size := rapid.IntRange(min(len(synced), len(cached)), max(len(synced), len(cached))).Draw(t, "size")
	if rapid.Bool().Draw(t, "whole") {
		size = len(cached)
	}
	held := make([]byte, size)
	copy(held, synced)
	for at := 0; at < min(size, len(cached)); at += piece {
		if fresh := cached[at:min(at+piece, size, len(cached))]; !bytes.HasPrefix(held[at:], fresh) && rapid.Bool().Draw(t, "reached the disk") {
			copy(held[at:], fresh)
		}
	}
	return held
}

// TestEachRecordOnceThroughAnyCrash interrupts random syncs, those of recovery
// too, by a kill, a power cut or an I/O error. The cursor lags as it likes, and
// records come again in batches of any size.
func TestEachRecordOnceThroughAnyCrash(t *testing.T) {
	r := newRig(t)
	payloads := strings.Fields("one two three four five six seven eight nine ten eleven twelve")
	r.records = sinktest.Batch(payloads...).Records
	rapid.Check(t, func(t *rapid.T) {
		r.leaveGaps(func() uint64 { return rapid.Uint64Range(0, 2).Draw(t, "gap") })
		expect.NoError(r.t, errors.Join(os.RemoveAll(r.path), os.RemoveAll(r.statePath())))
		synced, faults := map[string][]byte{}, rapid.IntRange(1, 8).Draw(t, "faults")
		r.flush = func(file *os.File) error {
			if file.Name() != r.path && file.Name() != r.statePath() {
				return nil
			}
			if faults > 0 && rapid.SampledFrom([]bool{false, false, true}).Draw(t, "fault") {
				if faults--; rapid.Bool().Draw(t, "error") {
					return syscall.EIO
				}
				panic(errKilled)
			}
			synced[file.Name()], _ = os.ReadFile(file.Name())
			return nil
		}
		powerCut := func() {
			for _, path := range []string{r.path, r.statePath()} {
				if cached, err := os.ReadFile(path); err == nil {
					synced[path] = afterPowerCut(t, synced[path], cached, 8)
					expect.NoError(r.t, os.WriteFile(path, synced[path], 0o600))
				}
			}
		}
		for cursor := 0; cursor < len(payloads); {
			err := untilKilled(func() error {
				err := r.start()
				for next := cursor; err == nil && next < len(payloads); {
					end := min(len(payloads), next+rapid.IntRange(1, 4).Draw(t, "batch"))
					if err = r.write(next, end); err == nil && (faults == 0 || rapid.Bool().Draw(t, "cursor saved")) {
						cursor = end
					}
					next = end
				}
				return err
			})
			if err != nil && !errors.Is(err, errKilled) && !errors.Is(err, syscall.EIO) {
				t.Fatal(err)
			}
			if r.kill(); rapid.Bool().Draw(t, "power cut") {
				powerCut()
			}
		}
		r.flush = nil
		expect.NoError(r.t, r.start())
		if content, _ := os.ReadFile(r.path); string(content) != strings.Join(payloads, "\n")+"\n" {
			t.Fatalf("the file holds %q", content)
		}
	})
}

func TestAWriteKilledAtAnyByteIsNotRepeated(t *testing.T) {
	for size := len("a\nb\n"); size <= len(allLines); size++ {
		r := newRig(t)
		r.killInWrite()
		expect.NoError(t, os.Truncate(r.path, int64(size)))
		expect.NoError(t, r.start())
		expect.NoError(t, r.write(1, 3))
		expect.NoError(t, r.write(3, 6))
		wantContent(t, r.path, allLines)
		r.wantWarnings(0, "")
	}
}

func TestNamesAreSyncedBeforeTheFirstRecord(t *testing.T) {
	r := newRig(t)
	root, err := filepath.EvalSymlinks(filepath.Dir(r.path))
	expect.NoError(t, err)
	stateDir, err := filepath.EvalSymlinks(r.config.StateDir)
	expect.NoError(t, err)
	r.config.URL = "file://" + root + "/x/y/out"
	var synced []string
	r.flush = func(file *os.File) error {
		synced = append(synced, file.Name())
		return nil
	}
	expect.NoError(t, r.start())
	for _, dir := range []string{root + "/x/y", root + "/x", root, stateDir} {
		if !slices.Contains(synced, dir) {
			t.Errorf("%s is not among %q", dir, synced)
		}
	}
	expect.NoError(t, os.Rename(root+"/x/y/out", root+"/x/y/out.1"))
	synced = nil
	expect.NoError(t, r.write(0, 1))
	if want := []string{r.statePath(), root + "/x/y/out"}; !slices.Contains(synced, root+"/x/y") || !slices.Equal(synced[len(synced)-2:], want) {
		t.Errorf("after rotation, synced %q", synced)
	}
}

func TestAFailedSyncLeavesNoLinesBehind(t *testing.T) {
	r := newRig(t)
	expect.NoError(t, r.start())
	expect.NoError(t, r.write(0, 2))
	r.flush = func(file *os.File) error {
		if file.Name() == r.path {
			return syscall.EIO
		}
		return nil
	}
	wantError(t, r.write(2, 6), "input/output error")
	wantContent(t, r.path, "a\nb\n")
	expect.NoError(t, r.Close())
	r.flush = nil
	expect.NoError(t, r.Open(t.Context()))
	expect.NoError(t, r.write(2, 6))
	wantContent(t, r.path, allLines)
}

// A limit on file size makes the kernel stop a write halfway, as a full disk does.
func TestAWriteThatRunsOutOfSpaceIsUndone(t *testing.T) {
	r := newRig(t)
	large := strings.Repeat("x", 4<<20)
	r.records = sinktest.Batch("a", "b", large).Records
	expect.NoError(t, r.start())
	expect.NoError(t, r.write(0, 1))

	var usual syscall.Rlimit
	expect.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	expect.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 3 << 20, Max: usual.Max}))
	err := r.write(1, 3)
	expect.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))

	wantError(t, err, "too large")
	wantContent(t, r.path, "a\n")
	expect.NoError(t, errors.Join(r.Close(), r.Open(t.Context())))
	expect.NoError(t, r.write(1, 3))
	wantContent(t, r.path, "a\nb\n"+large+"\n")
}

func TestLostStateCutsNothing(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"removed": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"zeroed":  func(path string) error { return os.WriteFile(path, make([]byte, 2*slotSize), 0o600) },
		"garbage": func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte{0xff}, 3*slotSize), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.killInWrite()
			expect.NoError(t, errors.Join(os.Truncate(r.path, 5), lose(r.statePath())))
			expect.NoError(t, r.start())
			expect.NoError(t, r.write(2, 4))
			r.wantWarnings(1, "no saved state")
			expect.NoError(t, r.start())
			expect.NoError(t, r.write(2, 4))
			wantContent(t, r.path, "a\nb\nc\nc\nd\n")
		})
	}
}

func TestDamageToEitherSlotCostsNoDeliveredLine(t *testing.T) {
	for slot := range 2 {
		r := newRig(t)
		expect.NoError(t, r.start())
		expect.NoError(t, errors.Join(r.write(0, 2), r.write(2, 4), r.Close()))
		state, err := os.ReadFile(r.statePath())
		expect.NoError(t, err)
		state[slot*slotSize+20] ^= 1
		expect.NoError(t, os.WriteFile(r.statePath(), state, 0o600))
		expect.NoError(t, r.start())
		wantContent(t, r.path, "a\nb\nc\nd\n")
		expect.NoError(t, r.write(0, 6))
		wantContent(t, r.path, allLines)
	}
}

func TestStateOfAnUnknownVersionIsLeftAlone(t *testing.T) {
	r := newRig(t)
	slot := []byte{0, 0, 0, 0, 4, 0, 0, 0, 2, 0, 0, 0}
	binary.LittleEndian.PutUint32(slot, crc32.Checksum(slot[4:], castagnoli))
	expect.NoError(t, os.WriteFile(r.statePath(), slot, 0o600))
	wantError(t, r.start(), "format version 2 is unknown")
	wantContent(t, r.statePath(), string(slot))
}
