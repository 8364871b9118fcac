package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store"
)

const (
	journalName = "weir-import.json"
	// stagedName is no name that a server reads or removes.
	stagedName = "weir-import.staged"
	// importShard takes all imported records, so they keep their order.
	importShard = 0
)

// offsets say how far each source, such as a file of weir's, has been taken.
type offsets map[string]int64

// journal is a stream's memory of its imports, which outlasts their records.
//
// A segment is written under stagedName, noted as Pending, and renamed into the
// log. That one rename both stores the records and marks them as taken: Pending
// counts exactly when the staged file is gone. So it does not matter where an
// import is killed, nor what a server delivers before the next.
type journal struct {
	Taken   offsets `json:"taken"`
	Pending offsets `json:"pending,omitempty"`

	fsys   disk.FS
	layout store.Layout
}

// loadJournal settles what was pending, in memory alone.
func loadJournal(fsys disk.FS, layout store.Layout) (*journal, error) {
	j := &journal{fsys: fsys, layout: layout}
	if err := j.read(); err != nil {
		return nil, fmt.Errorf("cannot tell what was imported before, from %s: %w", j.path(), err)
	}
	if j.Taken == nil {
		j.Taken = offsets{}
	}
	if j.Pending == nil {
		return j, nil
	}
	// The rename of a killed import may be only in the cache.
	if err := fsys.SyncDir(j.shardDir()); err != nil {
		return nil, err
	}
	entries, err := fsys.List(j.shardDir())
	if !slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == stagedName }) {
		maps.Copy(j.Taken, j.Pending)
	}
	j.Pending = nil
	return j, err
}

func (j *journal) path() string       { return filepath.Join(j.layout.Dir, journalName) }
func (j *journal) shardDir() string   { return j.layout.Shard(importShard) }
func (j *journal) stagedPath() string { return filepath.Join(j.shardDir(), stagedName) }

func (j *journal) read() error {
	file, err := j.fsys.Open(j.path(), disk.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil {
		return err
	}
	return json.NewDecoder(io.NewSectionReader(file, 0, size)).Decode(j)
}

func (j *journal) save() error {
	content, err := json.Marshal(j)
	if err != nil {
		return err
	}
	draft := j.path() + ".new"
	file, err := j.fsys.Open(draft, disk.Create)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(content, 0); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := j.fsys.Rename(draft, j.path()); err != nil {
		return err
	}
	return j.fsys.SyncDir(j.layout.Dir)
}

// clearStage must come before a new staged file does, or an old Pending would
// be judged by it.
func (j *journal) clearStage() error {
	if err := j.save(); err != nil {
		return err
	}
	return disk.RemoveIfExists(j.fsys, j.stagedPath())
}

// commit gives the staged file, which is synced, its name in the log.
func (j *journal) commit(name string, taken offsets) error {
	// Were the staged name not durable, a power cut would pass for the rename.
	if err := j.fsys.SyncDir(j.shardDir()); err != nil {
		return err
	}
	j.Pending = taken
	if err := j.save(); err != nil {
		return err
	}
	if err := j.fsys.Rename(j.stagedPath(), filepath.Join(j.shardDir(), name)); err != nil {
		return err
	}
	if err := j.fsys.SyncDir(j.shardDir()); err != nil {
		return err
	}
	maps.Copy(j.Taken, taken)
	j.Pending = nil
	return j.save()
}
