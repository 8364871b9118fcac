package wab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk"
)

const (
	spareSuffix   = ".spare"
	scratchSuffix = ".tmp"
	maxSpares     = 3
	// While segments fill faster than quickFill, no spare is written with zeros:
	// that would take more of the disk's time than it saves.
	quickFill = 2 * time.Second
	// zeroStep is how much is written between syncs, so that no ack waits behind
	// a whole spare.
	zeroStep = 2 << 20
	// busySyncs is how many syncs show that a shard is worth a spare.
	busySyncs = 100
)

// spare is a file whose blocks are already on disk. Overwriting it changes no
// metadata, which about halves the cost of a sync.
type spare struct {
	name string
	size int64
}

func (l *Log) isReusable(size int64) bool {
	return size >= l.SegmentSize-l.SegmentSize/4 && size <= l.SegmentSize
}

func (l *Log) hasSpare() bool { return l.spareCount() > 0 }

func (l *Log) spareCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.spares)
}

func (l *Log) takeSpare() (spare, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spares) == 0 {
		return spare{}, false
	}
	taken := l.spares[len(l.spares)-1]
	l.spares = l.spares[:len(l.spares)-1]
	return taken, true
}

// makeSpare renames a file to a spare. It reports whether the old name is gone.
func (l *Log) makeSpare(name string, size int64) (renamed bool, err error) {
	// A name is never repeated: the writer may be about to rename the last one.
	made := spare{NewRun(l.Random).String() + spareSuffix, size}
	if err := l.FS.Rename(l.path(name), l.path(made.name)); err != nil {
		return false, err
	}
	// Otherwise a power cut could bring back the old name over new content.
	if err := l.FS.SyncDir(l.Dir); err != nil {
		return true, errors.Join(err, l.FS.Remove(l.path(made.name)))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spares = append(l.spares, made)
	return true, nil
}

func (l *Log) dropSpares() {
	for s, ok := l.takeSpare(); ok; s, ok = l.takeSpare() {
		_ = l.FS.Remove(l.path(s.name)) // else the next start finds it
	}
}

// ReleaseRoom gives back what the log has set aside for blocks to come: its spares,
// and the unused end of its open segments. Any goroutine may call it.
func (l *Log) ReleaseRoom() {
	l.dropSpares()
	l.forIdleActives(func(a *Active) {
		if end := a.written.end; a.allocated.Load() > end && a.file.Truncate(end) == nil {
			a.allocated.Store(end)
		}
	})
}

// zerosWanted reports whether to write a spare now, or else when to ask again.
func (l *Log) zerosWanted() (now bool, later time.Duration) {
	if !l.Writable || l.hasSpare() || l.Refusal() != nil || l.Space.DiskFull() || !l.Space.Fits(2*l.SegmentSize) {
		return false, 0
	}
	l.mu.Lock()
	age, lastFill, syncs := time.Since(l.lastTaken), l.lastFill, l.syncs.count
	l.mu.Unlock()
	if !l.Eager && syncs < busySyncs {
		return false, 0
	}
	if lastFill < quickFill && age < quickFill {
		return false, quickFill - age
	}
	free, err := l.FS.Free(l.Dir)
	return err == nil && free > 3*l.SegmentSize, 0
}

func (l *Log) writeZeroSpare(ctx context.Context) error {
	const name = "zeros" + scratchSuffix
	err := l.writeZeros(ctx, name, l.SegmentSize)
	if err == nil {
		_, err = l.makeSpare(name, l.SegmentSize)
	}
	if err != nil {
		_ = l.FS.Remove(l.path(name))
		return fmt.Errorf("preparing a spare segment: %w", err)
	}
	return nil
}

func (l *Log) writeZeros(ctx context.Context, name string, size int64) error {
	file, err := l.FS.Open(l.path(name), disk.Create)
	if err != nil {
		return err
	}
	for at := int64(0); at < size && err == nil; at += zeroStep {
		if err = errors.Join(ctx.Err(), disk.WriteZeros(file, at, min(at+zeroStep, size))); err == nil {
			err = file.Sync()
		}
	}
	return errors.Join(err, file.Close())
}

// RemoveSpares frees what room it can in a folder that is not open as a Log.
func RemoveSpares(fsys disk.FS, dir string) {
	entries, _ := fsys.List(dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name, spareSuffix) || strings.HasSuffix(e.Name, scratchSuffix) {
			_ = fsys.Remove(filepath.Join(dir, e.Name))
		}
	}
}
