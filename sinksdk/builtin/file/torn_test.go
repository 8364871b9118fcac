package file

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// useLongRecords replaces the records from c on, and returns all six lines.
func (r *rig) useLongRecords(size int) string {
	payloads := []string{"a", "b"}
	for _, letter := range "cdef" {
		payloads = append(payloads, strings.Repeat(string(letter), size))
	}
	r.records = sinktest.Batch(payloads...).Records
	return strings.Join(payloads, "\n") + "\n"
}

func TestWhatAnotherWriterAddsAfterAKillIsKept(t *testing.T) {
	for _, foreign := range []string{"", "X\n", "X", strings.Repeat("X", 200) + "\n"} {
		r := newRig(t)
		all := r.useLongRecords(30)
		r.leaveGaps(func() uint64 { return uint64(len(foreign)) })
		for size := len("a\nb\n"); size <= len(all); size++ {
			expect.NoError(t, errors.Join(os.RemoveAll(r.path), os.RemoveAll(r.statePath())))
			r.killInWrite()
			expect.NoError(t, os.Truncate(r.path, int64(size)))
			appendTo(t, r.path, foreign)
			// The records come again in other batches, with another kill between.
			expect.NoError(t, errors.Join(r.start(), r.write(1, 3), r.start(), r.write(3, 6)))

			want, missing := all, all[strings.LastIndexByte(all[:size], '\n')+1:]
			if foreign != "" {
				want = all[:size] + foreign
				if missing != "" && !strings.HasSuffix(foreign, "\n") {
					want += "\n"
				}
				want += missing
			}
			wantContent(t, r.path, want)
		}
	}
}

// With several shards, the interrupted batch need not be the first to come again.
func TestATornAppendIsSettledWhenAnotherRunComesFirst(t *testing.T) {
	const size = 2 * 4096 // the kernel ends a write between two pages
	for _, foreign := range []string{"", "X\n"} {
		r := newRig(t)
		all := r.useLongRecords(3000)
		r.killInWrite()
		expect.NoError(t, os.Truncate(r.path, size))
		appendTo(t, r.path, foreign)
		expect.NoError(t, errors.Join(r.start(), r.Write(t.Context(), sinktest.Batch("other"))))
		expect.NoError(t, errors.Join(r.start(), r.write(0, 6)))
		if foreign == "" {
			wantContent(t, r.path, "a\nb\nother\n"+all[4:])
		} else {
			wantContent(t, r.path, all[:size]+"X\nother\n"+all[4+2*3001:])
		}
	}
}

func TestPagesThatAPowerCutZeroedAreCut(t *testing.T) {
	r := newRig(t)
	all := r.useLongRecords(3000)
	r.killInWrite()
	holed := []byte(all)
	clear(holed[4096:8192])
	expect.NoError(t, errors.Join(os.WriteFile(r.path, holed, 0o600), r.start()))
	wantContent(t, r.path, "a\nb\n")
}

func TestLinesOfAnotherRunAreNotTakenForATornAppend(t *testing.T) {
	r := newRig(t)
	all := r.useLongRecords(100)
	r.killInWrite()
	expect.NoError(t, os.Truncate(r.path, 4+101))
	twin := string(r.records[3].Payload)
	expect.NoError(t, errors.Join(r.start(), r.Write(t.Context(), sinktest.Batch(twin)), r.write(2, 6)))
	wantContent(t, r.path, all[:4+101]+twin+"\n"+all[4+101:])
}

func TestAFailedWriteCutsNoLineThatCameMeanwhile(t *testing.T) {
	r := newRig(t)
	all := r.useLongRecords(1 << 20)
	expect.NoError(t, errors.Join(r.start(), r.write(0, 2)))
	r.flush = func(file *os.File) error {
		if file.Name() != r.path {
			return nil
		}
		expect.NoError(t, os.Truncate(r.path, 5+1<<20))
		appendTo(t, r.path, "X\n")
		return syscall.EIO
	}
	wantError(t, r.write(2, 6), "input/output error")
	r.flush = nil
	expect.NoError(t, errors.Join(r.Close(), r.Open(t.Context()), r.write(2, 6)))
	wantContent(t, r.path, fmt.Sprint(all[:5+1<<20], "X\n", all[5+1<<20:]))
}
