// Package compact is the stage that rewrites segments which wait for a sink into
// large zstd blocks, with the same IDs, times and order. It runs off the ack
// path, so even records pushed one at a time end up well compressed.
package compact

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/store/wab"
)

const (
	// urgentAt is the share of the cap past which segments do not wait their time.
	urgentAt = 0.6
	maxPause = time.Second
	// minPause keeps a very short After from spinning.
	minPause     = 10 * time.Millisecond
	failurePause = 5 * time.Second
	// retryPause is how long a segment that failed leaves its turn to others.
	retryPause = time.Minute
)

// Space is a stream's disk budget. store.Stream documents the methods.
type Space interface {
	Pressure() float64
	ScratchFits(bytes int64) bool
}

// Options are what the stage is made from.
type Options struct {
	Logs  []*wab.Log
	Space Space
	// Exclusive, if set, is held during a rewrite, so that all streams need the memory of one.
	Exclusive chan struct{}
	// After is how long a sealed segment waits first.
	After time.Duration
	// Writes counts the stream's blocks. While it rises, compaction yields.
	Writes func() int64
	// Trace is told of each segment's rewrite, so that traces can show overlaps.
	Trace   func(start time.Time, took time.Duration)
	Metrics *Metrics
	Log     *zap.Logger
}

// Stage is one stream's compactor.
type Stage struct {
	Options
	rewriter rewriter
}

// New returns the stage.
func New(options Options) *Stage {
	s := &Stage{Options: options}
	s.rewriter.stage = s
	return s
}

// Run compacts until the context ends.
func (s *Stage) Run(ctx context.Context) {
	failing := false
	for pause := min(s.After, maxPause); ; {
		worked, err := s.pass(ctx)
		pause = min(max(2*pause, minPause), maxPause) // it grows while there is nothing to do
		switch {
		case err != nil:
			pause = failurePause
			if !failing && ctx.Err() == nil {
				s.Log.Warn("compaction failed, and will be retried; the segment is unchanged", zap.Error(err))
			}
		case worked:
			pause = 0
		}
		failing = err != nil
		if !sleep(ctx, pause) {
			return
		}
	}
}

// pass compacts at most one segment of each shard.
func (s *Stage) pass(ctx context.Context) (worked bool, failed error) {
	sealedBy := time.Now()
	if !s.isUrgent() {
		sealedBy = sealedBy.Add(-s.After)
	}
	for _, log := range s.Logs {
		if rewrite := log.ClaimRewrite(sealedBy); rewrite != nil {
			worked = true
			failed = errors.Join(failed, s.compact(ctx, rewrite), rewrite.Close())
		}
	}
	return worked, failed
}

func (s *Stage) isUrgent() bool { return s.Space.Pressure() > urgentAt }

func (s *Stage) compact(ctx context.Context, rewrite *wab.Rewrite) error {
	if s.Exclusive != nil {
		select {
		case s.Exclusive <- struct{}{}:
			defer func() { <-s.Exclusive }()
		case <-ctx.Done():
			return nil
		}
	}
	defer func() { s.rewriter = rewriter{stage: s} }() // lets its buffers go
	start := time.Now()
	before, after, err := s.rewriter.rewrite(ctx, rewrite)
	s.Trace(start, time.Since(start))
	switch {
	case err == nil:
		s.Metrics.compacted(before, after)
	case errors.Is(err, errNoGain) || errors.Is(err, errDamaged):
		if errors.Is(err, errDamaged) {
			s.Log.Warn("a segment is damaged, and is left as it is; `penstock verify` names the records", zap.String("segment", rewrite.Segment.Name()))
		}
		rewrite.GiveUp()
		s.Metrics.skipped.Inc()
	case !errors.Is(err, errDelivered) && ctx.Err() == nil:
		s.Metrics.failed.Inc()
		rewrite.Postpone(retryPause)
		return err
	}
	return nil
}

// sleep reports false if the context has ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	if pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err() == nil
}
