package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-buffer/penstock/codecs/weirfile"
)

const (
	lockName       = ".weir.lock"
	deadLetterName = "dead_letter"
	quarantineName = "quarantine"
)

var (
	shardName   = regexp.MustCompile(`^shard_(\d{1,9})$`)
	segmentName = regexp.MustCompile(`^seg_(\d{1,18})\.wab(|\.sealed|\.confirmed)$`)
)

// weirFolder is weir's buffer. It is only ever read.
type weirFolder struct {
	dir  string
	lock *os.File // nil if this weir takes none
}

// weirSegment is a segment that has no sound marker of delivery.
type weirSegment struct {
	// path is relative to the folder.
	path          string
	shard, number int64
	size          int64
	sealed        bool
}

var errWeirRuns = errors.New("weir is running; stop it first")

// holdWeirFolder fails if weir is using the folder, and keeps it from starting.
// A release that takes no lock can be noticed only by its socket, if it is known.
func holdWeirFolder(dir, socket string) (*weirFolder, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("cannot read weir's folder: %w", err)
	}
	lock, err := os.Open(filepath.Join(dir, lockName))
	if errors.Is(err, fs.ErrNotExist) {
		return &weirFolder{dir: dir}, checkSilent(socket)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether weir is running: %w", err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is locked, so %w", lock.Name(), errWeirRuns)
		}
		return &weirFolder{dir: dir}, checkSilent(socket) // a filesystem without locks
	}
	return &weirFolder{dir, lock}, nil
}

// checkSilent passes a socket that cannot be dialled, such as "".
func checkSilent(socket string) error {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err != nil {
		return nil
	}
	_ = conn.Close()
	return fmt.Errorf("a server answers on %s, so it seems that %w", socket, errWeirRuns)
}

// undelivered lists segments by shard and number, and the markers that it could
// not trust. Their segments count as undelivered, since a repeat beats a loss.
func (w *weirFolder) undelivered() (segments []weirSegment, badMarkers []Damage, err error) {
	entries, err := os.ReadDir(w.dir)
	if err != nil {
		return nil, nil, err
	}
	isWeirs := false
	for _, entry := range entries {
		match := shardName.FindStringSubmatch(entry.Name())
		isWeirs = isWeirs || match != nil || slices.Contains([]string{lockName, deadLetterName, quarantineName}, entry.Name())
		if match == nil {
			continue
		}
		shard, _ := strconv.ParseInt(match[1], 10, 64) // the pattern has checked the digits
		found, bad, err := w.undeliveredIn(entry.Name(), shard)
		if err != nil {
			return nil, nil, err
		}
		segments, badMarkers = append(segments, found...), append(badMarkers, bad...)
	}
	if !isWeirs {
		return nil, nil, fmt.Errorf("%s has no shard_NN folder; give the folder that is weir's wab_dir", w.dir)
	}
	slices.SortStableFunc(segments, func(a, b weirSegment) int {
		return cmp.Or(cmp.Compare(a.shard, b.shard), cmp.Compare(a.number, b.number))
	})
	return segments, badMarkers, nil
}

func (w *weirFolder) undeliveredIn(shardDir string, shard int64) (segments []weirSegment, badMarkers []Damage, err error) {
	entries, err := os.ReadDir(filepath.Join(w.dir, shardDir))
	if err != nil {
		return nil, nil, err
	}
	delivered, flaws := map[int64]bool{}, map[int64]Damage{}
	for _, entry := range entries {
		match := segmentName.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		path := filepath.Join(shardDir, entry.Name())
		number, _ := strconv.ParseInt(match[1], 10, 64)
		if match[2] == ".confirmed" {
			content, err := os.ReadFile(filepath.Join(w.dir, path))
			if err != nil {
				return nil, nil, err
			}
			if flaw := weirfile.CheckMarker(content); flaw != nil {
				flaws[number] = Damage{File: path, Length: int64(len(content)), Reason: flaw.Error() + ", so its segment is imported, though weir may have delivered it"}
			} else {
				delivered[number] = true
			}
			continue
		}
		info, err := os.Stat(filepath.Join(w.dir, path))
		if err != nil {
			return nil, nil, err
		}
		segments = append(segments, weirSegment{path, shard, number, info.Size(), match[2] == ".sealed"})
	}
	segments = slices.DeleteFunc(segments, func(s weirSegment) bool { return delivered[s.number] })
	for _, s := range segments {
		if flaw, bad := flaws[s.number]; bad {
			badMarkers = append(badMarkers, flaw)
		}
	}
	return segments, badMarkers, nil
}

// read opens a segment for the length of a call.
func (w *weirFolder) read(s weirSegment, use func(*weirfile.Reader) error) error {
	file, err := os.Open(filepath.Join(w.dir, s.path))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	reader, err := weirfile.NewReader(file, s.size, s.sealed)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return use(reader)
}
