package store

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

const (
	quarantineShare = 16 // copies may take one part in this many of the cap
	maxCopies       = 1000
	maxRecent       = 100
)

// quarantine reports damage once, however many sinks meet it, and keeps a copy
// of the damaged bytes if there is room.
type quarantine struct {
	dir    string
	budget *budget
	log    *zap.Logger

	mu      sync.Mutex
	recent  []wab.Damage
	records uint64
}

func (q *quarantine) report(damage wab.Damage, evidence *io.SectionReader) {
	if !q.remember(damage) {
		return
	}
	first, last := damage.Run.ID(damage.First), damage.Run.ID(damage.Last)
	path := filepath.Join(q.dir, fmt.Sprintf("%s-%s.damaged", first, last))
	// The report comes first: a crash during the copy must not swallow it.
	q.log.Error("records are damaged and will not be delivered",
		zap.Stringer("first", first), zap.Stringer("last", last), zap.Uint64("records", damage.Records()),
		zap.String("cause", damage.Cause), zap.String("segment", damage.Segment), zap.Int64("offset", damage.Offset), zap.String("copy", path))
	if err := q.keepCopy(path, evidence); err != nil {
		q.log.Warn("could not keep a whole copy of the damaged bytes", zap.Error(err))
	}
}

func (q *quarantine) remember(damage wab.Damage) (isNew bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slices.ContainsFunc(q.recent, func(d wab.Damage) bool {
		return d.Run == damage.Run && d.First <= damage.First && damage.Last <= d.Last
	}) {
		return false
	}
	q.recent = append(q.recent[max(0, len(q.recent)+1-maxRecent):], damage)
	q.records += damage.Records()
	return true
}

func (q *quarantine) damagedRecords() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.records
}

var errQuarantineFull = errors.New("the quarantine folder is full")

func (q *quarantine) keepCopy(path string, evidence *io.SectionReader) error {
	fsys := q.budget.ledger
	if err := disk.MakeDir(fsys, q.dir); err != nil {
		return err
	}
	copies, err := fsys.List(q.dir)
	if err != nil {
		return err
	}
	room := q.budget.maxDisk / quarantineShare
	for _, entry := range copies {
		if entry.Name == filepath.Base(path) {
			return nil
		}
		room -= entry.Size
	}
	if len(copies) >= maxCopies {
		return errQuarantineFull
	}
	// Even an empty copy records the range in its name.
	size := max(0, min(evidence.Size(), room, q.budget.maxDisk-fsys.total.Load()))
	file, err := fsys.Open(path, disk.Create)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, 0), io.LimitReader(evidence, size))
	if err = errors.Join(err, file.Sync(), file.Close(), fsys.SyncDir(q.dir)); err == nil && size < evidence.Size() {
		return errQuarantineFull
	}
	return err
}
