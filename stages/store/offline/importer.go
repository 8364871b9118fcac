package offline

import (
	"crypto/rand"
	"errors"
	"maps"
	"path/filepath"
	"time"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

const blockSize = 1 << 20

// ImportOptions say where an Importer writes, and how.
type ImportOptions struct {
	Stream               string
	Method               compression.Method
	SegmentSize, MaxDisk int64
}

// Importer adds sealed segments of one new run to a stream's log. Each appears
// whole or not at all, and the stream remembers how far each source was taken.
type Importer struct {
	ImportOptions
	// Imported counts the records that are in the log.
	Imported int64

	journal *journal
	// before is what any stream has taken, this importer's records included.
	before offsets
	// room is what the cap leaves, and isFirst says that the log is empty.
	room    int64
	isFirst bool

	records block.Builder
	encoder compression.Encoder
	// segment, file and taken describe the staged segment.
	segment wab.Segment
	file    disk.File
	taken   offsets
}

// NewImporter makes the stream if need be.
func NewImporter(locked *store.Folder, options ImportOptions) (w *Importer, err error) {
	w = &Importer{ImportOptions: options, taken: offsets{}}
	fsys, layout := locked.FS, locked.Layout(options.Stream)
	for _, dir := range []string{filepath.Dir(layout.Dir), layout.Dir, layout.Shard(importShard)} {
		if err := disk.MakeDir(fsys, dir); err != nil {
			return nil, err
		}
	}
	if w.before, err = takenByAnyStream(locked); err != nil {
		return nil, err
	}
	if w.journal, err = loadJournal(fsys, layout); err != nil {
		return nil, err
	}
	if err := w.journal.clearStage(); err != nil {
		return nil, err
	}
	number, err := layout.NextSegment(fsys, importShard)
	held, listErr := wab.List(fsys, layout.Shard(importShard))
	used, sizeErr := layout.Size(fsys)
	w.segment = wab.Segment{Number: number, Run: wab.NewRun(rand.Reader), First: 1, Sealed: true}
	// The server needs room for dead letters, and a segment in reserve.
	w.room, w.isFirst = w.MaxDisk-store.DeadLetterShare(w.MaxDisk)-w.SegmentSize-used, len(held) == 0
	return w, errors.Join(err, listErr, sizeErr)
}

func takenByAnyStream(folder *store.Folder) (offsets, error) {
	streams, err := store.Streams(folder.FS, folder.Dir)
	all := offsets{}
	for _, stream := range streams {
		j, err := loadJournal(folder.FS, folder.Layout(stream))
		if err != nil {
			return nil, err
		}
		for source, offset := range j.Taken {
			all[source] = max(all[source], offset)
		}
	}
	return all, err
}

// TakenFrom returns the offset up to which a source's records have been added.
func (w *Importer) TakenFrom(source string) int64 { return max(w.before[source], w.taken[source]) }

// Add takes the record that ends at that offset of its source.
func (w *Importer) Add(record []byte, source string, end int64) error {
	w.records.Add(record)
	w.taken[source] = end
	enough := min(blockSize, w.SegmentSize/4)
	if int64(len(w.records.Body())) < enough {
		return nil
	}
	if err := w.writeBlock(); err != nil || w.segment.Size+enough <= w.SegmentSize {
		return err
	}
	return w.Publish()
}

func (w *Importer) writeBlock() (err error) {
	if w.records.Count() == 0 {
		return nil
	}
	if w.file == nil {
		if w.file, err = w.journal.fsys.Open(w.journal.stagedPath(), disk.Create); err != nil {
			return err
		}
	}
	packed, _ := w.records.Pack(&w.encoder, w.Method, time.Now().UnixMicro())
	block.Finish(packed, w.segment.Seed(), w.segment.Last+1, w.segment.First-1)
	_, err = w.file.WriteAt(packed, w.segment.Size)
	w.segment.Last += uint64(w.records.Count())
	w.segment.Size += int64(len(packed))
	w.records.Reset()
	return err
}

// Publish makes the records so far part of the log. At the cap the error is
// wab.ErrAtCap.
func (w *Importer) Publish() error {
	if err := w.writeBlock(); err != nil || w.file == nil {
		return err
	}
	// An empty log takes one segment whatever the cap, or nothing could ever move.
	w.room -= w.segment.Size
	if w.room < 0 && !w.isFirst {
		return wab.ErrAtCap
	}
	err := errors.Join(w.file.Sync(), w.file.Close())
	w.file = nil
	if err != nil {
		return err
	}
	if err := w.journal.commit(w.segment.Name(), w.taken); err != nil {
		return err
	}
	maps.Copy(w.before, w.taken)
	w.Imported += int64(w.segment.Last + 1 - w.segment.First)
	w.segment.Number, w.segment.First, w.segment.Size = w.segment.Number+1, w.segment.Last+1, 0
	w.taken, w.isFirst = offsets{}, false
	return nil
}

// Close removes a staged file that is still open, and so is not in the journal.
func (w *Importer) Close() {
	if w.file != nil {
		_ = w.file.Close()
		_ = w.journal.fsys.Remove(w.journal.stagedPath()) // else the next import does
	}
}
