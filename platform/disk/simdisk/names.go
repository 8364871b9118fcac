package simdisk

import (
	"errors"
	"io"
	"path/filepath"
	"syscall"

	"github.com/penstock-buffer/penstock/platform/disk"
)

var _ disk.FS = (*Process)(nil)

// Open implements disk.FS.
func (p *Process) Open(path string, mode disk.Mode) (disk.File, error) {
	op := Op{Call: Open, Path: path}
	if mode == disk.Create {
		op.Call = Create
	}
	f := &file{process: p, path: path, writable: mode != disk.ReadOnly}
	err := p.do(op, func(attempt) (err error) {
		if f.node, err = p.disk.findFile(path); mode == disk.Create && errors.Is(err, syscall.ENOENT) {
			f.node = new(node)
			err = p.disk.add(path, f.node)
		}
		if err != nil {
			return err
		}
		if mode == disk.Create {
			f.node.content.resize(p.disk.clock, 0)
		}
		p.hold(f)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Rename implements disk.FS.
func (p *Process) Rename(from, to string) error {
	return p.do(Op{Call: Rename, Path: from, To: to}, func(attempt) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		if old, err := p.disk.findFolder(to); err == nil && len(old.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		return p.disk.move(from, filepath.Base(to))
	})
}

// Remove implements disk.FS.
func (p *Process) Remove(path string) error {
	return p.do(Op{Call: Remove, Path: path}, func(attempt) error {
		if old, err := p.disk.findFolder(path); err == nil && len(old.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		return p.disk.move(path, "")
	})
}

// move gives a node another name in its folder, or none.
func (d *Disk) move(path, name string) error {
	n, err := d.find(path)
	if err != nil {
		return err
	}
	parent, err := d.findFolder(filepath.Dir(path))
	if err == nil {
		parent.change(relink{d.clock, filepath.Base(path), name, n})
	}
	return err
}

// Mkdir implements disk.FS.
func (p *Process) Mkdir(path string) error {
	return p.do(Op{Call: Mkdir, Path: path}, func(attempt) error {
		_, err := p.disk.findFolder(path)
		if errors.Is(err, syscall.ENOENT) {
			return p.disk.add(path, newFolder())
		}
		return err
	})
}

func (p *Process) inFolder(call Call, path string, effect func(*folder, attempt) error) error {
	return p.do(Op{Call: call, Path: path}, func(a attempt) error {
		f, err := p.disk.findFolder(path)
		if err != nil {
			return err
		}
		return effect(f, a)
	})
}

// SyncDir implements disk.FS. It covers only the changes made before it began.
func (p *Process) SyncDir(path string) error {
	return p.inFolder(SyncDir, path, syncNames)
}

func syncNames(f *folder, a attempt) error {
	f.sync(a.began)
	return nil
}

// OpenDir implements disk.FS. It is logged as an Open, and its Sync as a SyncDir.
func (p *Process) OpenDir(path string) (disk.Dir, error) {
	dir := openDir{&file{process: p, path: path}}
	if err := p.inFolder(Open, path, func(*folder, attempt) error {
		dir.node, _ = p.disk.find(path)
		p.hold(dir.file)
		return nil
	}); err != nil {
		return nil, err
	}
	return dir, nil
}

type openDir struct{ *file }

func (d openDir) Sync() error {
	return d.process.do(Op{Call: SyncDir, Path: d.path, isOpen: true}, func(a attempt) error {
		if err := d.unusable(); err != nil {
			return err
		}
		return syncNames(d.node.folder, a)
	})
}

func (p *Process) hold(f *file) {
	p.files[f] = struct{}{}
	p.mostOpen = max(p.mostOpen, len(p.files))
}

// List implements disk.FS.
func (p *Process) List(path string) (entries []disk.Entry, err error) {
	if err := p.inFolder(List, path, func(f *folder, _ attempt) error {
		for _, name := range f.names() {
			n := f.entries[name]
			entries = append(entries, disk.Entry{Name: name, Size: n.content.size(), IsDir: n.isFolder()})
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return entries, nil
}

// Free implements disk.FS.
func (p *Process) Free(path string) (free int64, err error) {
	err = p.inFolder(Free, path, func(*folder, attempt) error {
		free = p.disk.free()
		return nil
	})
	return free, err
}

// Lock implements disk.FS.
func (p *Process) Lock(path string) (io.Closer, error) {
	held := &lock{process: p}
	if err := p.inFolder(Lock, path, func(f *folder, _ attempt) error {
		if f.lockedBy != nil && !f.lockedBy.IsDead() {
			return disk.ErrLocked
		}
		f.lockedBy, held.folder = p, f
		return nil
	}); err != nil {
		return nil, err
	}
	return held, nil
}

type lock struct {
	process *Process
	folder  *folder
}

func (l *lock) Close() error {
	l.process.disk.mu.Lock()
	defer l.process.disk.mu.Unlock()
	if l.folder.lockedBy == l.process {
		l.folder.lockedBy = nil
	}
	return nil
}
