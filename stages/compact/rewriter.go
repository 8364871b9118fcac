package compact

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/codecs/compression"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

const (
	// blockBytes is large enough for zstd to reach its ratio, and small enough
	// to hold a processor for only a millisecond or two.
	blockBytes = 256 << 10
	// maxBlock bounds the memory of a rewrite. Only one huge push makes a larger block.
	maxBlock = 4 << 20
	// syncBytes keeps each sync of the copy short, since acks queue behind it.
	syncBytes = 512 << 10
	// A copy must save a part in minGain. That is judged once sampleBytes of
	// the original have been read, and again at the end.
	minGain     = 10
	sampleBytes = 2 << 20
	// restFactor is how many times as long as it worked the stage then rests,
	// while pushes arrive.
	restFactor = 3
)

var method = compression.Method{Codec: compression.Zstd, Level: 1}

var (
	errNoGain    = errors.New("the segment would not shrink")
	errDamaged   = errors.New("the segment is damaged") // left as it is, for a reader to report
	errDelivered = errors.New("the segment was delivered meanwhile")
	errNoRoom    = errors.New("no room is left for the compacted copy")
)

// rewriter copies one segment.
type rewriter struct {
	stage    *Stage
	scanner  block.Scanner
	unpacker block.Unpacker
	merger   block.Merger
	encoder  compression.Encoder

	target          *wab.Rewrite
	next            uint64 // the next record to read
	written, synced int64
	workingSince    time.Time
	writesSeen      int64
}

// rewrite returns the segment's size before and after.
func (r *rewriter) rewrite(ctx context.Context, target *wab.Rewrite) (before, after int64, err error) {
	source, err := target.OpenSource()
	if err != nil {
		return 0, 0, err
	}
	segment := target.Segment
	r.target, r.next, r.written, r.synced, r.merger = target, segment.First, 0, 0, block.Merger{}
	r.workingSince = time.Now()
	r.scanner.Admit = func(h block.Header) error {
		if h.RawSize > maxBlock {
			return errNoGain
		}
		return nil
	}
	r.scanner.Reset(source, segment.Seed(), segment.Size)
	for r.next <= segment.Last {
		b, err := r.scanner.Next(r.next)
		switch {
		case errors.Is(err, io.EOF) || err == nil && (b.First != r.next || b.Last() > segment.Last):
			return 0, 0, errDamaged
		case err != nil:
			return 0, 0, err
		case b.Compacted || b.Offset > sampleBytes && !gains(b.Offset, r.written):
			return 0, 0, errNoGain
		}
		if err := r.copyBlock(ctx, b); err != nil {
			return 0, 0, err
		}
	}
	if err := r.flush(ctx); err != nil {
		return 0, 0, err
	}
	if !gains(segment.Size, r.written) {
		return 0, 0, errNoGain
	}
	return segment.Size, r.written, target.Commit()
}

func gains(before, after int64) bool { return after <= before-before/minGain }

func (r *rewriter) copyBlock(ctx context.Context, b block.Block) error {
	records, err := r.unpacker.Unpack(b)
	if err != nil {
		return errDamaged
	}
	for records.Len() > 0 {
		r.merger.Add(records.Next())
		r.next++
		if r.merger.Size() >= blockBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rewriter) flush(ctx context.Context) error {
	count := uint64(r.merger.Count())
	if count == 0 {
		return nil
	}
	packed := r.merger.Pack(&r.encoder, method)
	block.Finish(packed, r.target.Segment.Seed(), r.next-count, r.target.Segment.Last)
	switch {
	case r.target.IsDelivered():
		return errDelivered
	case !r.stage.Space.ScratchFits(int64(len(packed))):
		return errNoRoom
	}
	if err := r.target.Append(packed, r.written); err != nil {
		return err
	}
	r.written += int64(len(packed))
	if r.written-r.synced >= syncBytes {
		if err := r.target.Sync(); err != nil {
			return err
		}
		r.synced = r.written
	}
	r.yield(ctx)
	return ctx.Err()
}

// yield leaves most of the time to ingest, unless the cap is near: refused
// pushes are worse than slow ones.
func (r *rewriter) yield(ctx context.Context) {
	worked := time.Since(r.workingSince)
	r.stage.Metrics.seconds.Add(worked.Seconds())
	if writes := r.stage.Writes(); writes != r.writesSeen && !r.stage.isUrgent() {
		r.writesSeen = writes
		sleep(ctx, restFactor*worked)
	}
	r.workingSince = time.Now()
}
