package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// regularFile appends each record to a file exactly once.
//
// A batch takes two syncs: first its intent, then its lines. So whatever a
// crash leaves of a batch is described in the state file, and Open settles it.
// The file's name is durable, and its lock held, before anything is appended.
type regularFile struct {
	path, stateDir string
	log            *zap.Logger
	encoder        encoder
	flush          flushFunc

	state  *stateFile
	output *os.File
}

func (r *regularFile) Open(context.Context) (err error) {
	if r.state, err = openState(r.stateDir, r.flush); err != nil {
		return err
	}
	if err = r.settle(); err == nil {
		r.output, err = r.openOutput()
	}
	if err != nil {
		return errors.Join(err, r.state.file.Close())
	}
	if info, err := r.output.Stat(); err == nil && info.Size() > 0 && r.state.lost {
		r.log.Warn("the sink has no saved state for this file; its content is kept, and records already in it may be added again",
			zap.String("path", r.path))
	}
	return nil
}

func (r *regularFile) openOutput() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o750); err != nil {
		return nil, err
	}
	// O_APPEND, so that truncation by logrotate leaves no hole.
	output, err := openLocked(r.path, os.O_CREATE|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	// The offset in an intent means nothing unless what precedes it is durable.
	if err = r.flush(output); err == nil {
		err = r.flush.folders(r.path)
	}
	if err != nil {
		return nil, errors.Join(err, closeLocked(output))
	}
	return output, nil
}

func (r *regularFile) Write(ctx context.Context, batch sinksdk.Batch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.reconcile(r.state.marks.skip(batch.Records)); err != nil {
		return err
	}
	info, err := r.followRotation()
	if err != nil {
		return err
	}
	midLine, err := endsMidLine(r.output, info.Size())
	if err != nil {
		return err
	}
	lines, err := r.encoder.encode(batch, r.state.marks, midLine)
	if len(lines) == 0 {
		return err
	}
	next := newPlan(info, batch.Records[len(batch.Records)-1].ID)
	next.add(lines)
	if err := r.state.begin(next); err != nil {
		return err
	}
	written, err := r.output.Write(lines)
	if err == nil {
		err = r.syncOutput()
	}
	if err != nil {
		// Undoing at once frees a full disk. Open settles the intent either way.
		_, undoErr := cut(r.output, next.Offset, int64(written))
		return errors.Join(err, undoErr)
	}
	return r.state.finish(true)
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

// followRotation makes the output the file that now has the path.
func (r *regularFile) followRotation() (os.FileInfo, error) {
	held, err := r.output.Stat()
	if err != nil {
		return nil, err
	}
	named, err := os.Stat(r.path)
	if err == nil && os.SameFile(held, named) {
		return held, nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	next, err := r.openOutput()
	if err != nil {
		return nil, err
	}
	_ = closeLocked(r.output) // all of it is synced
	r.output = next
	return next.Stat()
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

func (r *regularFile) Close() error {
	// With the last finish durable, the output may be moved or edited freely.
	return errors.Join(r.flush(r.state.file), r.state.file.Close(), closeLocked(r.output))
}
