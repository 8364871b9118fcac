package cursor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// File is a cursor on disk, owned by one goroutine. It is saved in place, so a
// full disk does not stop it. Writes go to the slot that was not synced last,
// so a torn one leaves the other whole.
type File struct {
	fsys    disk.FS
	path    string
	file    disk.File // nil until the first save, and after an error
	current slot
	scratch int // the index of the slot that may be overwritten
	buffer  [2 * slotStride]byte
	size    int // how much of the buffer is the file's
}

// Load reads a cursor, and changes nothing. One that is missing or damaged is at
// the start of the log.
func Load(fsys disk.FS, path string) (*File, error) {
	f := &File{fsys: fsys, path: path, size: fileSize}
	content, _, err := wab.ReadSmallFile(fsys, path, int64(len(f.buffer)))
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	n := copy(f.buffer[:], content)
	f.size = max(f.size, n)
	switch newest, index, err := decode(f.buffer[:n]); {
	case err == nil:
		f.current, f.scratch = newest, 1-index
	case !errors.Is(err, errNoSlot):
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// IsLost reports whether Load found no state, and none has been written since.
func (f *File) IsLost() bool { return f.current.generation == 0 }

// State returns what was loaded or last given to Write.
func (f *File) State() State { return f.current.State }

// Write saves a state so that it survives a killed process.
func (f *File) Write(state State) error {
	if f.file == nil {
		if err := f.open(); err != nil {
			return err
		}
	}
	f.current = slot{state, f.current.generation + 1}
	at := f.scratch * slotStride
	end := at + f.current.encode(f.buffer[at:])
	f.size = max(f.size, end)
	_, err := f.file.WriteAt(f.buffer[at:end], int64(at))
	return f.closeAfter(err)
}

// Save saves a state so that it survives a power cut. It may be called again
// after an error, because it writes the state anew before it syncs.
func (f *File) Save(state State) error {
	if err := f.Write(state); err != nil {
		return err
	}
	if err := cmp.Or(f.file.Sync(), f.file.IsAt(f.path)); err != nil {
		return f.closeAfter(err) // the next try makes a removed file again
	}
	f.scratch = 1 - f.scratch
	// An older release refuses the file if either slot is of a newer version.
	if len(state.Pending) == 0 && f.buffer[f.scratch*slotStride+atVersion] == version {
		return f.Save(state)
	}
	return nil
}

// open makes the whole file and its name durable. A killed process may have
// left the newest slot only in the cache, and the other is about to be reused.
func (f *File) open() (err error) {
	// A lost cursor is made anew, since its page may be bad.
	if !f.IsLost() {
		f.file, err = f.fsys.Open(f.path, disk.ReadWrite)
	}
	if f.IsLost() || errors.Is(err, fs.ErrNotExist) {
		if err = disk.MakeDir(f.fsys, filepath.Dir(f.path)); err == nil {
			f.file, err = f.fsys.Open(f.path, disk.Create)
		}
	}
	if err != nil {
		return err
	}
	if _, err = f.file.WriteAt(f.buffer[:f.size], 0); err == nil {
		if err = f.file.Sync(); err == nil {
			err = f.fsys.SyncDir(filepath.Dir(f.path))
		}
	}
	return f.closeAfter(err)
}

func (f *File) closeAfter(err error) error {
	if err != nil {
		f.Close()
	}
	return err
}

// Close closes the file without syncing it.
func (f *File) Close() {
	if f.file != nil {
		_ = f.file.Close()
		f.file = nil
	}
}
