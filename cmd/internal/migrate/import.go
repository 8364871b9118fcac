package migrate

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/codecs/weirfile"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/offline"
	"github.com/penstock-buffer/penstock/stages/store/wab"
	"github.com/penstock-buffer/penstock/wiring/config"
)

// Import moves weir's undelivered records into a stream. It can be repeated at
// any time, and takes each record once.
type Import struct {
	WabDir string
	// WeirSocket may be "".
	WeirSocket string
	// FS holds the data folder.
	FS       disk.FS
	Settings config.Config
	Stream   config.Stream
	// Progress is told how many more of weir's bytes have been read, and their total.
	Progress func(bytes, total int64)
}

// Run reports how far it got, also with an error.
func (i Import) Run() (Report, error) {
	report := Report{Damage: []Damage{}, DeadLetters: []SetAside{}, Quarantined: []SetAside{}}
	weir, err := holdWeirFolder(i.WabDir, i.WeirSocket)
	if err != nil {
		return report, err
	}
	defer func() { _ = weir.lock.Close() }() // harmless if it is nil
	segments, badMarkers, err := weir.undelivered()
	if err != nil {
		return report, err
	}
	report.Damage = append(report.Damage, badMarkers...)
	if report.DeadLetters, err = weir.setAside(deadLetterName); err != nil {
		return report, err
	}
	if report.Quarantined, err = weir.setAside(quarantineName); err != nil {
		return report, err
	}
	if err := i.intoStream(weir, segments, &report); errors.Is(err, wab.ErrAtCap) {
		return report, fmt.Errorf("the stream has reached its max-disk of %s; raise it or deliver the backlog, then import again for the rest", render.Size(i.Stream.MaxDisk))
	} else if err != nil {
		return report, err
	}
	if after, _, err := weir.undelivered(); err != nil || !slices.Equal(after, segments) {
		return report, fmt.Errorf("weir's folder changed during the import, so it seems that %w", errWeirRuns)
	}
	return report, nil
}

func (i Import) intoStream(weir *weirFolder, segments []weirSegment, report *Report) error {
	if isWithin(i.Settings.DataDir, i.WabDir) {
		return fmt.Errorf("the data folder %s lies in weir's, which must not change; give another --data-dir", i.Settings.DataDir)
	}
	folder, err := store.Lock(i.FS, i.Settings.DataDir)
	if errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("penstock is running on %s; stop it first", i.Settings.DataDir)
	}
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }() // only a lock
	out, err := i.newImporter(folder)
	if err != nil {
		return err
	}
	defer func() {
		out.Close()
		report.Imported = out.Imported
	}()
	var total int64
	for _, segment := range segments {
		total += segment.size
	}
	for _, segment := range segments {
		err := weir.read(segment, func(reader *weirfile.Reader) error { return copyRecords(reader, segment, out, report) })
		if err != nil && !report.noteDamage(segment, err) {
			return err
		}
		i.Progress(segment.size, total)
	}
	return out.Publish()
}

func (i Import) newImporter(folder *store.Folder) (*offline.Importer, error) {
	setting, err := compression.ParseSetting(i.Settings.Compression)
	if err != nil {
		return nil, err
	}
	if setting.Auto { // nobody waits for an ack
		setting.Method = compression.Method{Codec: compression.Zstd, Level: 1}
	}
	return offline.NewImporter(folder, offline.ImportOptions{
		Stream: i.Stream.Name, Method: setting.Method, SegmentSize: i.Settings.SegmentSizeOf(i.Stream), MaxDisk: i.Stream.MaxDisk,
	})
}

func copyRecords(reader *weirfile.Reader, segment weirSegment, out *offline.Importer, report *Report) error {
	// The same when the segment is sealed, or its folder moved or copied.
	source := fmt.Sprintf("%d/%d/%d", segment.shard, segment.number, reader.Created())
	taken := out.TakenFrom(source)
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			report.TornBytes += reader.TornBytes()
			return nil
		case report.noteDamage(segment, err):
		case err != nil:
			return fmt.Errorf("%s: %w", segment.path, err)
		case reader.Offset() <= taken:
			report.ImportedBefore++
		default:
			if err := out.Add(record, source, reader.Offset()); err != nil {
				return err
			}
		}
	}
}

// noteDamage reports false for any other error.
func (r *Report) noteDamage(segment weirSegment, err error) bool {
	damage, ok := errors.AsType[*weirfile.DamageError](err)
	if ok {
		r.Damage = append(r.Damage, Damage{segment.path, damage.Offset, damage.Length, damage.Reason})
	}
	return ok
}

func isWithin(path, dir string) bool {
	return strings.HasPrefix(resolve(path)+"/", strings.TrimSuffix(resolve(dir), "/")+"/")
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
