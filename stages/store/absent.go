package store

import (
	"slices"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
)

// absentPrefix marks the folder of a sink that left the settings with nothing owed
// to it. No records are kept for it, but its cursors are. So if it returns it gets
// nothing twice, and is told what it missed.
const absentPrefix = ".absent-"

// MarkAbsent has the stream keep no more records for a sink.
func (f *Folder) MarkAbsent(stream, sink string) error {
	layout := f.Layout(stream)
	if err := disk.RemoveTree(f.FS, layout.Sink(absentPrefix+sink)); err != nil {
		return err
	}
	if err := f.FS.Rename(layout.Sink(sink), layout.Sink(absentPrefix+sink)); err != nil {
		return err
	}
	return f.FS.SyncDir(layout.sinks())
}

// restoreAbsent brings a sink's folder back, if it was absent.
func (s *Stream) restoreAbsent(sink string) error {
	names, err := folders(s.fsys, s.Layout.sinks())
	if err != nil || slices.Contains(names, sink) || !slices.Contains(names, absentPrefix+sink) {
		return err
	}
	for i := range s.Logs {
		if err := s.reportMissed(sink, i); err != nil {
			return err
		}
	}
	return s.fsys.Rename(s.Layout.Sink(absentPrefix+sink), s.Layout.Sink(sink))
}

// reportMissed also moves the cursor past the records that were freed while the
// sink was away. Its reader would otherwise take them for damage.
func (s *Stream) reportMissed(sink string, index int) error {
	shard, oldest := s.shardNumbers[index], s.Logs[index].Start()
	saved, err := cursor.Load(s.fsys, s.Layout.Cursor(absentPrefix+sink, shard))
	if err != nil {
		return err
	}
	defer saved.Close()
	left := saved.State().Position
	// The segments in between may all have been empty, after failed writes. But nothing
	// is left to show that, and a needless warning is better than none.
	if oldest.Segment <= left.LastSegment()+1 {
		return nil
	}
	fields := []zap.Field{zap.String("sink", sink), zap.Int("shard", shard), zap.Uint64("from_segment", left.LastSegment()+1), zap.Uint64("to_segment", oldest.Segment-1)}
	if left.Seq > 0 {
		fields = append(fields, zap.Stringer("after", left.Run.ID(left.Seq)))
	}
	s.Log.Warn("the sink missed records that were delivered to others and freed while it was out of the settings", fields...)
	return saved.Save(cursor.State{Position: oldest})
}
