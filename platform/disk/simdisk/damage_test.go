package simdisk

import (
	"bytes"
	"errors"
	"syscall"
	"testing"

	"github.com/penstock-buffer/penstock/platform/disk"
)

func TestBadPageFailsReadsUntilItIsWritten(t *testing.T) {
	d := New(1)
	file, err := d.Boot().Open("/file", disk.Create)
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.WriteAt(bytes.Repeat([]byte{7}, 2*PageSize), 0)
	if err := errors.Join(err, d.SpoilPage("/file", PageSize+9), d.ZeroTail("/file", PageSize-1)); err != nil {
		t.Fatal(err)
	}
	got := make([]byte, 4)
	if _, err := file.ReadAt(got, PageSize-4); err != nil {
		t.Errorf("the sound page gave %v", err)
	}
	if _, err := file.ReadAt(got, PageSize-2); !errors.Is(err, syscall.EIO) || !d.HasBadPage("/file") {
		t.Errorf("the bad page gave %v", err)
	}
	_, err = file.WriteAt([]byte{1}, PageSize)
	err = errors.Join(err, file.Sync())
	d.Evict()
	if _, readErr := file.ReadAt(got, PageSize-2); errors.Join(err, readErr) != nil || !bytes.Equal(got, []byte{7, 0, 1, 0}) {
		t.Errorf("after a write it holds %v: %v, %v", got, err, readErr)
	}
}
