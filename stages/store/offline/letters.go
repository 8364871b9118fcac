package offline

import (
	"crypto/rand"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

func (f Folder) letterDir(sink Sink) string { return f.layout(sink.Stream).DeadLetters(sink.Name) }

// EachLetter visits a sink's selected dead letters, oldest first.
func (f Folder) EachLetter(sink Sink, filter deadletter.Filter, onDamage func(Damage), visit func(deadletter.Letter) error) error {
	for file, err := range deadletter.Files(f.FS, f.letterDir(sink)) {
		if err != nil {
			return err
		}
		if file.DamagedBytes > 0 {
			onDamage(letterDamage(file))
		}
		for _, letter := range file.Letters {
			if !filter.Matches(letter) {
				continue
			}
			if err := visit(letter); err != nil {
				return err
			}
		}
	}
	return nil
}

func letterDamage(file deadletter.File) Damage {
	return Damage{Path: file.Path, Cause: fmt.Sprintf("%d bytes of dead letters fail their checksum", file.DamagedBytes)}
}

// ChangeLetters requeues or drops a sink's selected dead letters, and returns how many.
func ChangeLetters(locked *store.Folder, sink Sink, change deadletter.Change, filter deadletter.Filter) (int, error) {
	f := Folder{locked.FS, locked.Dir}
	shards, err := f.shards(sink.Stream)
	if err != nil {
		return 0, err
	}
	letters, err := deadletter.Open(deadletter.Options{
		FS: f.FS, Dir: f.letterDir(sink), Random: rand.Reader, Log: zap.NewNop(),
		IsAhead: func(id sinksdk.ID) bool {
			return slices.ContainsFunc(shards, func(s *shard) bool {
				return slices.ContainsFunc(s.Segments, func(segment wab.Segment) bool { return s.cursors[sink.Name].IsBefore(id, segment) })
			})
		},
	})
	if err != nil {
		return 0, err
	}
	return change.Apply(letters, filter, func() error { return f.syncCursors(sink, shards) })
}

// syncCursors makes durable what a killed server may have left in the cache.
func (f Folder) syncCursors(sink Sink, shards []*shard) error {
	layout := f.layout(sink.Stream)
	paths := []string{layout.RequeueCursor(sink.Name)}
	for _, s := range shards {
		paths = append(paths, layout.Cursor(sink.Name, s.number))
	}
	for _, path := range paths {
		saved, err := cursor.Load(f.FS, path)
		if err == nil && !saved.IsLost() {
			err = saved.Save(saved.State())
			saved.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
