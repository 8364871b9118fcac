package wab

import (
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// Damage is a range of records that were stored and cannot be read back.
type Damage struct {
	Segment     string // the file's path
	Offset      int64
	Run         sinksdk.Run
	First, Last uint64
	Cause       string
}

// Records returns how many records the range holds.
func (d Damage) Records() uint64 { return d.Last - d.First + 1 }

const (
	pageSize = 4096
	// A page is given up after this many failed reads, each a pause apart.
	pageTries = 8
	pagePause = 25 * time.Millisecond
)

// tolerantFile reads a bad page as zeros, which fail their CRC and so become
// damage. A page is bad only if EIO persists there while the rest of the disk
// diskAnswers; any other failure is returned, to be retried.
type tolerantFile struct {
	disk.File
	// diskAnswers reports whether some other read succeeds.
	diskAnswers func() bool
}

func (f tolerantFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if !errors.Is(err, syscall.EIO) {
		return n, err
	}
	for n = 0; n < len(p); {
		at := offset + int64(n)
		read, err := f.readPage(p[n:min(len(p), n+pageSize-int(at%pageSize))], at)
		n += read
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (f tolerantFile) readPage(p []byte, offset int64) (int, error) {
	for try := 1; ; try++ {
		n, err := f.File.ReadAt(p, offset)
		// Another page is read after every failure. If that were done only at the end,
		// an outage of the whole disk that ended just then would pass for a bad page.
		if !errors.Is(err, syscall.EIO) || !f.otherPageReads(offset/pageSize) {
			return n, err
		}
		if try == pageTries {
			clear(p)
			return len(p), nil
		}
		time.Sleep(pagePause)
	}
}

func (f tolerantFile) otherPageReads(bad int64) bool {
	size, err := f.Size()
	if err != nil {
		return false
	}
	if size <= pageSize {
		return f.diskAnswers()
	}
	var probe [1]byte
	last := (size - 1) / pageSize
	for _, page := range []int64{0, last, last / 2} {
		if page == bad {
			continue
		}
		if _, err := f.File.ReadAt(probe[:], page*pageSize); err == nil || errors.Is(err, io.EOF) {
			return true
		}
	}
	return false
}

func openTolerant(fsys disk.FS, dir, path string, mode disk.Mode) (disk.File, error) {
	file, err := fsys.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return tolerantFile{file, func() bool {
		_, err := fsys.List(dir)
		return err == nil
	}}, nil
}
