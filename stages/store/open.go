package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// OpenStream recovers a stream, or makes it. It waits out a failing disk until
// the context ends, and never skips what it cannot read.
func (f *Folder) OpenStream(ctx context.Context, options StreamOptions) (*Stream, error) {
	s := &Stream{StreamOptions: options, Layout: f.Layout(options.Name)}
	s.budget = newBudget(f.FS, s.Layout, s.MaxDisk, s.SegmentSize, s.Log)
	s.fsys = s.budget.ledger
	s.quarantine = &quarantine{dir: s.Layout.Quarantine(), budget: s.budget, log: s.Log}

	var shards []int
	if err := s.retry(ctx, func() (err error) { shards, err = s.prepareFolder(); return err }); err != nil {
		return nil, err
	}
	metrics := wab.NewMetrics(s.Registry)
	for _, shard := range shards {
		seen := map[uint64]uint64{}
		if err := s.retry(ctx, func() error { return s.openLog(shard, seen, metrics) }); err != nil {
			return nil, err
		}
	}
	if err := s.retry(ctx, s.prepareReserve); err != nil {
		return nil, err
	}
	s.registerMetrics()
	return s, nil
}

// prepareFolder returns the shards to open: those in the settings, and any that
// are left from a higher count.
func (s *Stream) prepareFolder() ([]int, error) {
	if err := errors.Join(disk.MakeDir(s.fsys, filepath.Dir(s.Layout.Dir)), disk.MakeDir(s.fsys, s.Layout.Dir), disk.MakeDir(s.fsys, s.Layout.sinks())); err != nil {
		return nil, markUnwritable(err)
	}
	for _, parent := range []string{filepath.Dir(s.Layout.Dir), s.Layout.sinks()} {
		if err := disk.RemoveTree(s.fsys, filepath.Join(parent, forgottenName)); err != nil {
			return nil, err
		}
	}
	shards, err := s.Layout.Shards(s.fsys)
	for shard := range s.Shards {
		shards = append(shards, shard)
	}
	slices.Sort(shards)
	return slices.Compact(shards), errors.Join(err, s.fsys.recount(s.Layout.Dir))
}

func (s *Stream) openLog(shard int, seen map[uint64]uint64, metrics *wab.Metrics) error {
	next, err := s.Layout.NextSegment(s.fsys, shard)
	if err != nil {
		return err
	}
	log, err := wab.Open(wab.Options{
		FS: s.fsys, Dir: s.Layout.Shard(shard), SegmentSize: s.SegmentSize, Writable: shard < s.Shards,
		NextNumber: next, Seen: seen, Space: s.budget, Random: s.Random,
		Report: s.quarantine.report, Metrics: metrics, Log: s.Log.With(zap.Int("shard", shard)),
	})
	if err == nil {
		s.Logs, s.shardNumbers = append(s.Logs, log), append(s.shardNumbers, shard)
	}
	return err
}

func (s *Stream) prepareReserve() error {
	err := s.budget.buildReserve()
	if errors.Is(err, ErrDiskFull) || disk.IsFull(err) {
		s.budget.noteFull()
		return nil
	}
	return markUnwritable(err)
}

// retry is Retry, with the reserve and the spares given up if the disk is full.
func (s *Stream) retry(ctx context.Context, step func() error) error {
	return Retry(ctx, s.Log, func() error {
		err := step()
		if disk.IsFull(err) {
			s.giveUpRoom()
		}
		return err
	})
}

func (s *Stream) giveUpRoom() {
	_ = s.budget.releaseReserve()
	shards, _ := s.Layout.Shards(s.fsys)
	for _, shard := range shards {
		if !slices.Contains(s.shardNumbers, shard) { // an open log drops its own
			wab.RemoveSpares(s.fsys, s.Layout.Shard(shard))
		}
	}
}

var errUnwritable = errors.New("cannot write to the data folder")

// markUnwritable marks the errors that waiting does not mend.
func markUnwritable(err error) error {
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	if first, ok := errors.AsType[*fs.PathError](err); ok {
		err = first
	}
	return fmt.Errorf("%w: %w", errUnwritable, err)
}

// Retry repeats a step of the start until it succeeds or the context ends. It
// gives up at once only on what an operator has to mend.
func Retry(ctx context.Context, log *zap.Logger, step func() error) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second}
	for logged := ""; ; {
		err := step()
		if err == nil || block.IsNewer(err) || errors.Is(err, errUnwritable) {
			return err
		}
		if err.Error() != logged {
			logged = err.Error()
			log.Warn("cannot open the buffer yet; retrying", zap.Error(err))
		}
		if !sleep(ctx, pauses.NextBackOff()) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
