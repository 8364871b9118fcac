// Package disk is the one way in which the store reaches files, so that a
// simulated disk can stand in for the real one.
//
// It is not offered for outside use.
package disk

import (
	"errors"
	"io"
	"syscall"
)

// FS is a filesystem. It is safe for concurrent use. Errors wrap the system's
// own, so errors.Is finds fs.ErrNotExist, syscall.ENOSPC and the like.
//
// A new, renamed or removed name survives a power cut only after SyncDir of
// its folder. Each such change is atomic, and an open file outlives its name.
type FS interface {
	Open(path string, mode Mode) (File, error)
	// Rename replaces any file at the new path, which is in the same folder.
	Rename(from, to string) error
	// Remove deletes a file or an empty folder.
	Remove(path string) error
	// Mkdir makes one private folder, and succeeds if it exists.
	Mkdir(path string) error
	SyncDir(path string) error
	// OpenDir is the first half of SyncDir, for a caller that must not find
	// itself out of file descriptors when the time comes to sync.
	OpenDir(path string) (Dir, error)
	// List returns a folder's entries, sorted by name.
	List(path string) ([]Entry, error)
	// Free returns the bytes left on the filesystem that holds the folder.
	Free(path string) (int64, error)
	// Lock takes a folder until Close or the death of the process. If it is
	// taken already, the error is ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is an open file. One goroutine may write while another syncs.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync makes the content and size durable. After a failure, what was
	// written since the last success may be lost, whatever later calls return.
	Sync() error
	Truncate(size int64) error
	// Allocate grows the file to size with space that is really set aside.
	Allocate(size int64) error
	Size() (int64, error)
	// IsAt returns ErrMoved if the path no longer leads to this very file.
	IsAt(path string) error
}

// Dir is an open folder.
type Dir interface {
	io.Closer
	// Sync makes the folder's names durable.
	Sync() error
	// IsAt returns ErrMoved if the path no longer leads to this very folder.
	IsAt(path string) error
}

// Mode says how a file is opened.
type Mode int

// The modes.
const (
	ReadOnly  Mode = iota
	ReadWrite      // an existing file
	Create         // a private file, emptied if it exists
)

// Entry is a file or folder in a listing.
type Entry struct {
	Name  string
	Size  int64
	IsDir bool
}

// ErrLocked means that another process holds the folder.
var ErrLocked = errors.New("locked by another process")

// ErrMoved means that something open has lost its name.
var ErrMoved = errors.New("it was removed, moved or replaced")

// IsFull reports whether an error means that no space is left.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
