package store

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/platform/disk"
)

// ErrDiskFull refuses pushes until the reserve is rebuilt.
var ErrDiskFull = errors.New("the disk that holds the data folder is full")

const reservePause = 250 * time.Millisecond

// DeadLetterShare returns the bytes of a cap that are kept for dead letters.
func DeadLetterShare(maxDisk int64) int64 { return maxDisk / 10 }

// budget decides what may take more of a stream's disk. It keeps a reserve
// file, which it gives up when the disk fills, so that cursors, dead letters
// and sinks have room to drain the buffer.
type budget struct {
	ledger               *ledger
	layout               Layout
	maxDisk, reserveSize int64
	log                  *zap.Logger

	full   atomic.Bool
	filled chan struct{} // wakes keepReserve
}

func newBudget(fsys disk.FS, layout Layout, maxDisk, reserveSize int64, log *zap.Logger) *budget {
	b := &budget{layout: layout, maxDisk: maxDisk, reserveSize: reserveSize, log: log, filled: make(chan struct{}, 1)}
	b.ledger = newLedger(fsys, b.noteFull)
	return b
}

// room returns what records may still take. What dead letters have not used of
// their share is held back, or one bad record could stall a full buffer.
func (b *budget) room() int64 {
	return b.maxDisk - b.ledger.total.Load() - max(0, DeadLetterShare(b.maxDisk)-b.ledger.dead.Load())
}

// Fits implements wab.Space.
func (b *budget) Fits(bytes int64) bool { return bytes <= b.room() }

// DiskFull implements wab.Space. It is true while the reserve is given up.
func (b *budget) DiskFull() bool { return b.full.Load() }

func (b *budget) deadLetterFits(bytes int64) bool {
	return b.ledger.dead.Load()+bytes <= DeadLetterShare(b.maxDisk)
}

func (b *budget) noteFull() {
	if !b.full.Swap(true) {
		b.log.Warn("the disk is full: refusing pushes, and using the reserve to go on delivering")
	}
	select {
	case b.filled <- struct{}{}:
	default:
	}
}

func (b *budget) releaseReserve() error { return disk.RemoveIfExists(b.ledger, b.layout.reserve()) }

// buildReserve asks for half as much again to be free. Otherwise it would take
// back the very room that it had just released.
func (b *budget) buildReserve() error {
	if b.ledger.sizeOf(b.layout.reserve()) == b.reserveSize {
		return nil
	}
	if err := b.releaseReserve(); err != nil {
		return err
	}
	free, err := b.ledger.Free(b.layout.Dir)
	if err != nil {
		return err
	}
	if free < b.reserveSize+b.reserveSize/2 {
		return ErrDiskFull
	}
	file, err := b.ledger.Open(b.layout.reserve(), disk.Create)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Allocate(b.reserveSize), file.Close()); err != nil {
		return errors.Join(err, b.releaseReserve())
	}
	return nil
}

// keepReserve releases the reserve each time that the disk fills, and rebuilds it
// when there is room. It calls changed after each.
func (b *budget) keepReserve(ctx context.Context, changed func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.filled:
		}
		b.full.Store(true)
		for released, rebuilt := false, false; !rebuilt; {
			released = released || b.releaseReserve() == nil
			changed()
			if !sleep(ctx, reservePause) {
				return
			}
			select {
			case <-b.filled: // more news of the same full disk
			default:
			}
			rebuilt = b.buildReserve() == nil
		}
		b.full.Store(false)
		b.log.Info("the disk has room again")
		changed()
	}
}

// sleep reports false if the context ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
