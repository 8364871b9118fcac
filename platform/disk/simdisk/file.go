package simdisk

import (
	"io"
	"io/fs"
	"syscall"

	"github.com/penstock-buffer/penstock/platform/disk"
)

// file implements disk.File. Its operations carry the path that it was opened by.
type file struct {
	process  *Process
	node     *node
	path     string
	writable bool
}

func (f *file) do(op Op, effect func(*content, attempt) error) error {
	op.Path = f.path
	return f.process.do(op, func(a attempt) error {
		if _, open := f.process.files[f]; !open {
			return fs.ErrClosed
		}
		if !f.writable && (op.Call == Write || op.Call == Truncate || op.Call == Allocate) {
			return syscall.EBADF
		}
		return effect(&f.node.content, a)
	})
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do(Op{Call: Read, Offset: offset, Size: int64(len(p))}, func(c *content, _ attempt) error {
		if c.isBad(offset, offset+int64(len(p))) {
			return syscall.EIO
		}
		if n = copy(p, c.cached[min(offset, c.size()):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	d := f.process.disk
	err = f.do(Op{Call: Write, Offset: offset, Size: int64(len(p))}, func(c *content, a attempt) error {
		n = int(max(0, min(int64(len(p)), c.size()+d.free()-offset)))
		switch {
		case n == 0:
		case a.Kind == ShortWrite:
			n = d.random.IntN(n)
		case a.Kind == Kill || a.Kind == PowerCut:
			// The kernel looks for a fatal signal between pages.
			end := (offset + d.random.Int64N(2*int64(n)) + PageSize) / PageSize * PageSize
			n = min(n, int(end-offset))
		}
		if c.write(d.clock, p[:n], offset); n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

// Sync covers only the writes made before it began.
func (f *file) Sync() error {
	return f.do(Op{Call: Sync}, func(c *content, a attempt) error {
		switch a.Kind {
		case LostSync:
			c.drop()
		case EvictedSync:
			c.drop()
			c.evict()
		default:
			c.sync(a.began)
		}
		return nil
	})
}

func (f *file) Truncate(size int64) error {
	return f.do(Op{Call: Truncate, Size: size}, func(c *content, _ attempt) error { return f.resize(c, size) })
}

func (f *file) Allocate(size int64) error {
	return f.do(Op{Call: Allocate, Size: size}, func(c *content, _ attempt) error { return f.resize(c, max(size, c.size())) })
}

func (f *file) resize(c *content, size int64) error {
	d := f.process.disk
	if size > c.size()+d.free() {
		return syscall.ENOSPC
	}
	c.resize(d.clock, size)
	return nil
}

// IsAt, Size and Close do not reach a real device, so they take no faults.
func (f *file) IsAt(path string) error {
	f.process.disk.mu.Lock()
	defer f.process.disk.mu.Unlock()
	err := f.unusable()
	if found, _ := f.process.disk.find(path); err == nil && found != f.node {
		err = disk.ErrMoved
	}
	return pathError("check", path, err)
}

func (f *file) Size() (int64, error) {
	f.process.disk.mu.Lock()
	defer f.process.disk.mu.Unlock()
	if err := f.unusable(); err != nil {
		return 0, pathError("seek", f.path, err)
	}
	return f.node.content.size(), nil
}

func (f *file) Close() error {
	f.process.disk.mu.Lock()
	defer f.process.disk.mu.Unlock()
	err := f.unusable()
	delete(f.process.files, f)
	return pathError("close", f.path, err)
}

func (f *file) unusable() error {
	if f.process.IsDead() {
		return ErrCrashed
	}
	if _, open := f.process.files[f]; !open {
		return fs.ErrClosed
	}
	return nil
}
