package wab

import (
	"errors"
	"io"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/platform/disk"
)

// CheckOpenSegments ends the run of an open segment whose file has been removed or
// replaced. A sync notices that too, but an idle shard makes none.
func (l *Log) CheckOpenSegments() {
	l.forIdleActives(func(a *Active) {
		if err := a.file.IsAt(a.path); errors.Is(err, disk.ErrMoved) {
			a.fail(err)
		}
	})
}

// restore writes a removed or replaced segment back from the file that is still
// open, so that the records which were acked before are not lost with it.
func (a *Active) restore() {
	l, scratch := a.log, a.log.path("restore"+scratchSuffix)
	err := disk.MakeDir(l.FS, l.Dir)
	var file disk.File
	if err == nil {
		file, err = l.FS.Open(scratch, disk.Create)
	}
	if err == nil {
		_, err = io.Copy(io.NewOffsetWriter(file, 0), io.NewSectionReader(a.file, 0, a.synced.end))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = errors.Join(l.FS.Rename(scratch, a.path), l.FS.SyncDir(l.Dir))
	}
	if err != nil {
		_ = l.FS.Remove(scratch)
		l.Log.Warn("an open segment was removed or moved, and cannot be written back; unless it returns, its records are lost", zap.String("segment", a.path),
			zap.Stringer("first", a.run.id.ID(a.entry.First)), zap.Stringer("last", a.run.id.ID(a.synced.last)), zap.Error(err))
		return
	}
	l.Log.Warn("an open segment was removed or replaced, and has been written back", zap.String("segment", a.path))
}
