package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/watch"
)

// guardedFS shows a stream's disk operations to the watch. It also stops all use
// of paths once the stream's folder is no longer the one that was opened: what is
// there now may belong to another server.
type guardedFS struct {
	disk.FS
	watch *watch.Watch
	path  string
	dir   disk.Dir // nil until the folder has been made
	moved atomic.Pointer[error]
}

// check returns an error while the folder is removed, moved or replaced.
func (g *guardedFS) check() error {
	if g.dir == nil {
		return nil
	}
	switch err := g.watched(watch.Read, "lookup", g.path, func() error { return g.dir.IsAt(g.path) }); {
	case err == nil:
		g.moved.Store(nil)
	case errors.Is(err, disk.ErrMoved):
		moved := fmt.Errorf("the folder %s was removed, moved or replaced; put it back, or restart the server", g.path)
		g.moved.Store(&moved)
	}
	return g.lastCheck()
}

func (g *guardedFS) lastCheck() error {
	if moved := g.moved.Load(); moved != nil {
		return *moved
	}
	return nil
}

func (g *guardedFS) watched(kind watch.Kind, name, path string, operation func() error) error {
	task := g.watch.Add(kind, name, path)
	defer g.watch.Remove(task)
	task.Start()
	return operation()
}

func (g *guardedFS) do(kind watch.Kind, name, path string, operation func() error) error {
	if err := g.check(); err != nil {
		return err
	}
	err := g.watched(kind, name, path, operation)
	if errors.Is(err, fs.ErrNotExist) {
		// The folder may have left since the check. Callers would take the file for
		// deleted, and forget it or report its records as lost.
		return cmp.Or(g.check(), err)
	}
	return err
}

func (g *guardedFS) Rename(from, to string) error {
	return g.do(watch.Change, "rename", from, func() error { return g.FS.Rename(from, to) })
}

func (g *guardedFS) Remove(path string) error {
	return g.do(watch.Change, "removal", path, func() error { return g.FS.Remove(path) })
}

func (g *guardedFS) Mkdir(path string) error {
	return g.do(watch.Change, "mkdir", path, func() error { return g.FS.Mkdir(path) })
}

func (g *guardedFS) SyncDir(path string) error {
	return g.do(watch.Sync, "sync", path, func() error { return g.FS.SyncDir(path) })
}

func (g *guardedFS) List(path string) (entries []disk.Entry, err error) {
	err = g.do(watch.Read, "listing", path, func() error { entries, err = g.FS.List(path); return err })
	return entries, err
}

func (g *guardedFS) OpenDir(path string) (dir disk.Dir, err error) {
	if err := g.do(watch.Read, "lookup", path, func() error { dir, err = g.FS.OpenDir(path); return err }); err != nil {
		return nil, err
	}
	return guardedDir{dir, g, path}, nil
}

type guardedDir struct {
	disk.Dir
	fsys *guardedFS
	path string
}

func (d guardedDir) Sync() error { return d.fsys.watched(watch.Sync, "sync", d.path, d.Dir.Sync) }

func (g *guardedFS) Open(path string, mode disk.Mode) (file disk.File, err error) {
	if err := g.do(watch.Read, "lookup", path, func() error { file, err = g.FS.Open(path, mode); return err }); err != nil {
		return nil, err
	}
	w := g.watch
	return &guardedFile{file, w, w.Add(watch.Read, "read", path), w.Add(watch.Change, "write", path), w.Add(watch.Sync, "sync", path)}, nil
}

// guardedFile keeps its tasks while it is open, so that a write or sync on the ack
// path takes no lock and allocates nothing.
type guardedFile struct {
	disk.File
	watch             *watch.Watch
	read, write, sync *watch.Task
}

func (f *guardedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.read.Start()
	defer f.read.End()
	return f.File.ReadAt(p, offset)
}

func (f *guardedFile) WriteAt(p []byte, offset int64) (int, error) {
	f.write.Start()
	defer f.write.End()
	return f.File.WriteAt(p, offset)
}

func (f *guardedFile) Truncate(size int64) error {
	f.write.Start()
	defer f.write.End()
	return f.File.Truncate(size)
}

func (f *guardedFile) Allocate(size int64) error {
	f.write.Start()
	defer f.write.End()
	return f.File.Allocate(size)
}

func (f *guardedFile) Sync() error {
	f.sync.Start()
	defer f.sync.End()
	return f.File.Sync()
}

func (f *guardedFile) Close() error {
	f.watch.Remove(f.read, f.write, f.sync)
	return f.File.Close()
}
