package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// watchInterval is how soon an idle sink closes an output that has been deleted.
const watchInterval = time.Second

// openOutput returns with the file locked, its name durable, and a watch on it.
func (r *regularFile) openOutput() error {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o750); err != nil {
		return err
	}
	// O_APPEND, so that truncation by logrotate leaves no hole.
	output, err := openLocked(r.path, os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	// The offset in an intent means nothing unless what precedes it is durable.
	if err = r.flush(output); err == nil {
		err = r.flush.folders(r.path)
	}
	if err == nil {
		r.opened, err = output.Stat()
	}
	if err != nil {
		return errors.Join(err, closeLocked(output))
	}
	r.output, r.watch = output, time.AfterFunc(watchInterval, r.releaseIfGone)
	return nil
}

func (r *regularFile) closeOutput() error {
	output := r.output
	if output == nil {
		return nil
	}
	r.watch.Stop()
	r.output = nil
	return closeLocked(output)
}

// releaseIfGone lets the space of a deleted output come free. That cannot wait
// for a write: while the disk is full, pushes are refused and none may come.
func (r *regularFile) releaseIfGone() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.output == nil {
		return
	}
	if info, _ := statIfSame(r.path, r.opened); info != nil {
		r.watch.Reset(watchInterval)
	} else {
		_ = r.closeOutput() // all of it is synced, and the next write opens the path
	}
}

// followRotation makes the output the file that now has the path.
func (r *regularFile) followRotation() (os.FileInfo, error) {
	if r.output != nil {
		if info, err := statIfSame(r.path, r.opened); info != nil || err != nil {
			return info, err
		}
		_ = r.closeOutput() // all of it is synced
	}
	if err := r.openOutput(); err != nil {
		return nil, err
	}
	return r.opened, nil
}

// statIfSame describes the file at a path, or returns nil if it is not the one
// that was opened.
func statIfSame(path string, opened os.FileInfo) (os.FileInfo, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, opened) {
		return nil, nil
	}
	return info, err
}

func (r *regularFile) syncOutput() error {
	if err := r.flush(r.output); err != nil {
		return err
	}
	info, err := r.output.Stat()
	if err == nil && isDeleted(info) {
		return fmt.Errorf("%s was deleted while records were being added", r.path)
	}
	return err
}

func endsMidLine(file *os.File, size int64) (bool, error) {
	if size == 0 {
		return false, nil
	}
	var last [1]byte
	if _, err := file.ReadAt(last[:], size-1); err != nil {
		return false, fmt.Errorf("reading the end of %s: %w", file.Name(), err)
	}
	return last[0] != '\n', nil
}
