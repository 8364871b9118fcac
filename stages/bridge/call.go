package bridge

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/guard"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

// callResult is the outcome of a call into the sink.
type callResult struct {
	// delivery is nil unless the call was a write, of its first count records.
	delivery *delivery
	count    int
	took     time.Duration
	err      error
}

// startCall runs a call on a goroutine of its own. The result comes on b.call.
func (b *Bridge) startCall(d *delivery, count int, call func() error) {
	result := make(chan callResult, 1)
	b.call = result
	go func() {
		start := time.Now()
		err := call()
		result <- callResult{d, count, time.Since(start), err}
	}()
}

// awaitCall reports false if a running call does not return within the grace.
func (b *Bridge) awaitCall(ctx context.Context) bool {
	if b.call != nil {
		select {
		case result := <-b.call:
			b.handleResult(ctx, result)
		case <-time.After(guard.Grace):
		}
	}
	return b.call == nil
}

func (b *Bridge) handleResult(ctx context.Context, r callResult) {
	b.call = nil
	err := r.err
	switch d := r.delivery; {
	case d == nil:
		b.Store.RecountState() // Open may have written to the sink's state folder
	case d.dropped:
		b.reader.Recycle(d.batch)
	default:
		d.isWriting = false
		err = b.saveProgress(d, b.handleWrite(r))
	}
	if err != nil && ctx.Err() == nil {
		b.beginHold(err)
	}
}

// handleWrite returns nil if the next step can follow at once.
func (b *Bridge) handleWrite(r callResult) error {
	d, sent := r.delivery, r.delivery.records[:r.count]
	if r.err == nil {
		b.lastWriteWorked = true
		b.metrics.duration.Observe(r.took.Seconds())
		b.commit(d, r.count)
		b.sizeLimit = decide.AfterSuccess(b.sizeLimit)
		return nil
	}
	outcome := sinksdk.Classify(r.err)
	if outcome.Accepted > 0 {
		b.commit(d, outcome.Accepted)
	}
	verdict := decide.AfterError(r.count, outcome, b.sizeLimit)
	if verdict.Retry {
		d.unknown = r.count - outcome.Accepted
		b.metrics.retried.Add(float64(d.unknown))
		return r.err
	}
	if d.unknown > 1 && b.Spec.Factory.StableBatches {
		b.Log.Warn("splitting a batch whose earlier outcome is unknown: the destination may get some records twice",
			zap.String("batch", sinksdk.Batch{Records: sent}.Key()))
	}
	d.unknown, b.sizeLimit = 0, verdict.Limit
	// A write ends before the first record that was rejected earlier, so these go in front.
	rejected, reason := make([]deadletter.Letter, len(verdict.Rejected)), b.Spec.Redact(r.err.Error())
	for i, index := range verdict.Rejected {
		rejected[i] = deadletter.Letter{Record: sent[index], Reason: reason}
	}
	d.rejected = append(rejected, d.rejected...)
	return nil
}

func (b *Bridge) commit(d *delivery, count int) {
	b.status.addDelivered(count)
	b.metrics.committed.Add(float64(count))
	d.pass(uint64(count))
}
