package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// OS is the real filesystem.
type OS struct{}

var openFlags = [...]int{ReadOnly: os.O_RDONLY, ReadWrite: os.O_RDWR, Create: os.O_RDWR | os.O_CREATE | os.O_TRUNC}

// Open implements FS.
func (OS) Open(path string, mode Mode) (File, error) {
	file, err := os.OpenFile(path, openFlags[mode], 0o600)
	if err != nil {
		return nil, err
	}
	return newOSFile(file)
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error {
	err := os.Mkdir(path, 0o700)
	if err == nil {
		return nil
	}
	info, statErr := os.Stat(path)
	switch {
	case statErr != nil:
		return err
	case !info.IsDir():
		return pathError("mkdir", path, unix.ENOTDIR)
	}
	return nil
}

// SyncDir implements FS.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// OpenDir implements FS.
func (OS) OpenDir(path string) (Dir, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := newOSFile(dir)
	if err != nil {
		return nil, err
	}
	return osDir{file, dir}, nil
}

// osDir is synced with fsync, since fdatasync is for a file's content.
type osDir struct {
	File
	dir *os.File
}

func (d osDir) Sync() error { return d.dir.Sync() }

// List implements FS.
func (OS) List(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		// Stat follows links, so a shard's folder may be a link to another disk.
		info, err := os.Stat(path + "/" + entry.Name())
		if errors.Is(err, fs.ErrNotExist) {
			if info, err = entry.Info(); errors.Is(err, fs.ErrNotExist) {
				continue // renamed or removed since it was listed
			}
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{entry.Name(), info.Size(), info.IsDir()})
	}
	return entries, nil
}

// Free implements FS.
func (OS) Free(path string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, pathError("statfs", path, err)
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), nil
}

// Lock implements FS. It locks the folder itself, which needs no free space
// and leaves no file that could be removed by mistake.
func (OS) Lock(path string) (io.Closer, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return dir, nil
	}
	_ = dir.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	}
	return nil, pathError("lock", path, err)
}

type osFile struct {
	*os.File
	fd int
	id identity
}

// identity is a device and an inode. An inode is not reused while its file is open.
type identity struct{ device, inode uint64 }

func newOSFile(file *os.File) (File, error) {
	fd := int(file.Fd())
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, errors.Join(pathError("stat", file.Name(), err), file.Close())
	}
	return osFile{file, fd, identity{uint64(stat.Dev), stat.Ino}}, nil //nolint:unconvert // Dev is narrower on macOS
}

func (f osFile) IsAt(path string) error {
	id, err := identify(path)
	if err == nil && id != f.id || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		err = ErrMoved
	}
	return pathError("check", path, err)
}

func (f osFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (f osFile) Sync() error {
	for {
		if err := flush(f.fd); !errors.Is(err, unix.EINTR) {
			return pathError("sync", f.Name(), err)
		}
	}
}

func (f osFile) Allocate(size int64) error {
	err := allocate(f.fd, size)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINTR) {
		var held int64
		if held, err = f.Size(); err != nil {
			return err
		}
		return WriteZeros(f, held, size)
	}
	return pathError("allocate", f.Name(), err)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
