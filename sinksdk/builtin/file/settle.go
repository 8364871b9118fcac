package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// settle ends the append that a crash or an error interrupted. A complete one
// is kept and marked as written. Part of one is cut off, to be written again, if
// it is known to be the sink's up to the end of the file. Otherwise it is noted
// as torn, and judged when its records come again.
func (r *regularFile) settle() error {
	if r.state.pending.Size == 0 {
		return nil
	}
	path, err := findInode(r.path, r.state.pending.Inode)
	if err != nil {
		return err
	}
	kept := false
	if path == "" {
		r.warnOfChange(r.state.pending.Last)
	} else if kept, err = r.keepOrUndo(path); err != nil {
		return err
	}
	return r.state.finish(kept)
}

func (r *regularFile) keepOrUndo(path string) (kept bool, err error) {
	file, err := openLocked(path, 0)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, closeLocked(file)) }()
	pending := r.state.pending
	if kept, err = pending.isComplete(file); kept {
		err = rewrite(file, pending.Offset, pending.Size)
	} else if err == nil {
		err = r.undo(file, pending)
	}
	if err == nil {
		err = r.flush(file)
	}
	return kept, err
}

func (r *regularFile) undo(file *os.File, pending intent) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := min(info.Size()-pending.Offset, pending.Size)
	if size < 0 {
		r.warnOfChange(pending.Last)
		return nil
	}
	undone, err := pending.isOwn(file, size, r.state.pageSums())
	if undone {
		undone, err = cut(file, pending.Offset, size)
	}
	if err == nil && !undone {
		r.state.torn.add(pending, size)
	}
	return err
}

func (r *regularFile) warnOfChange(last sinksdk.ID) {
	r.log.Warn("the file was changed or removed after an interrupted write; nothing is cut, so part of that batch may appear twice",
		zap.String("path", r.path), zap.Stringer("last_id", last))
}

// findInode returns the name of the regular file with that inode, or "". It is
// the path itself, unless rotation has renamed the file within its folder.
func findInode(path string, wanted uint64) (string, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	matches := func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && info.Mode().IsRegular() && inode(info) == wanted
	}
	if matches(path) {
		return path, nil
	}
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, entry := range entries {
		if sibling := filepath.Join(filepath.Dir(path), entry.Name()); matches(sibling) {
			return sibling, nil
		}
	}
	return "", nil
}
