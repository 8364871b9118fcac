package store

import (
	"errors"

	"github.com/penstock-buffer/penstock/platform/disk"
)

// ErrDiskFull refuses pushes until the reserve is rebuilt.
var ErrDiskFull = errors.New("the disk that holds the data folder is full")

// lastReserveSize holds a sink's folders, cursors and state, and some dead letters.
const lastReserveSize = 256 << 10

// reserve is a file of real space, which is removed to make room on a full disk.
//
// Each stream has one, of a segment's size, and gives it up when any write finds
// the disk full. Another program may take that room at once. So the data folder
// has a small last one, which is given up only for a cursor, a dead letter or a
// sink's state.
type reserve struct {
	fsys      disk.FS
	dir, path string
	size      int64

	// lock is held across I/O. Fake time would stand still for one who waits at a mutex.
	lock  chan struct{}
	built bool
}

func newReserve(fsys disk.FS, dir, path string, size int64) *reserve {
	return &reserve{fsys: fsys, dir: dir, path: path, size: size, lock: make(chan struct{}, 1)}
}

func (r *reserve) release() {
	r.lock <- struct{}{}
	defer func() { <-r.lock }()
	r.built = false
	_ = r.fsys.Remove(r.path) // callers try again for as long as the disk is full
}

// build asks for half as much again to be free. Otherwise it would take back the
// very room that it had just released.
func (r *reserve) build() error {
	r.lock <- struct{}{}
	defer func() { <-r.lock }()
	if r.built || r.isOnDisk() {
		r.built = true
		return nil
	}
	if err := disk.RemoveIfExists(r.fsys, r.path); err != nil {
		return err
	}
	free, err := r.fsys.Free(r.dir)
	if err != nil {
		return err
	}
	if free < r.size+r.size/2 {
		return ErrDiskFull
	}
	file, err := r.fsys.Open(r.path, disk.Create)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Allocate(r.size), file.Close()); err != nil {
		return errors.Join(err, r.fsys.Remove(r.path))
	}
	r.built = true
	return nil
}

func (r *reserve) isOnDisk() bool {
	file, err := r.fsys.Open(r.path, disk.ReadOnly)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	return err == nil && size == r.size
}
