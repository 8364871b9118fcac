package bridge

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/logreader"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// delivery is one batch on its way to the sink. It takes as many writes as the
// sink's answers make necessary.
type delivery struct {
	cursor *store.Cursor
	// records are those that are left, and at is the position just before them.
	records []sinksdk.Record
	at      wab.Position
	// unknown counts the leading records whose last write may have been stored.
	unknown int
	// rejected are the records that are to become dead letters, in order.
	rejected []deadletter.Letter

	batch *logreader.Batch // nil for requeued letters
	began time.Time
	// isWriting says that the sink has the records, and dropped that the bridge no
	// longer wants its answer.
	isWriting, dropped bool
}

func newDelivery(c *store.Cursor, start wab.Position, records []sinksdk.Record, resent bool) *delivery {
	d := &delivery{cursor: c, at: start, records: records, began: time.Now()}
	if resent {
		d.unknown = len(records)
	}
	return d
}

func newLiveDelivery(c *store.Cursor, batch *logreader.Batch) *delivery {
	d := newDelivery(c, batch.Start, batch.Records, batch.Resent)
	d.batch = batch
	if batch.Lost > 0 {
		d.pass(batch.Lost)
	}
	return d
}

func (d *delivery) isDone() bool { return len(d.records) == 0 && d.cursor.IsWritten() }

// pass moves the cursor past that many records, in memory.
func (d *delivery) pass(count uint64) {
	d.at.Seq += count
	d.records = d.records[min(count, uint64(len(d.records))):]
	d.unknown = max(0, d.unknown-int(count))
	d.setPending(d.unknown)
}

// setPending notes in the cursor that the next count records are being sent.
func (d *delivery) setPending(count int) {
	state := cursor.State{Position: d.at}
	if count > 0 {
		state.Pending = d.at.Seq + uint64(count)
	}
	d.cursor.Set(state)
}

func (d *delivery) firstRejected() int {
	if len(d.rejected) == 0 {
		return decide.None
	}
	return int(d.rejected[0].ID.Seq() - d.records[0].ID.Seq())
}

// advance takes a delivery one action further. After an error it can be called again.
func (b *Bridge) advance(ctx context.Context, d *delivery) (err error) {
	if len(d.records) == 0 {
		return b.saveProgress(d, nil)
	}
	b.status.setOldest(d.records[0].Time)
	size := decide.WriteSize(len(d.records), d.unknown, b.sizeLimit)
	switch action, count := decide.Next(size, b.letters.FirstAhead(d.records[:size]), d.firstRejected()); action {
	case decide.Write:
		return b.startWrite(ctx, d, count)
	case decide.DeadLetter:
		err = b.deadLetter(d)
	case decide.Pass:
		b.letters.Passed(d.records[0].ID)
		d.unknown = 0 // the range was rejected, so none of it was stored
		d.pass(1)
	}
	return b.saveProgress(d, err)
}

// saveProgress writes the cursor after an action, also after one that failed in part.
func (b *Bridge) saveProgress(d *delivery, failure error) error {
	err := d.cursor.Write()
	if failure != nil {
		return failure
	}
	if err == nil {
		b.endHold()
	}
	return err
}

func (b *Bridge) startWrite(ctx context.Context, d *delivery, count int) error {
	if b.Spec.Factory.StableBatches {
		// On disk first, so that a restart sends the same range under the same key.
		d.setPending(count)
		if err := d.cursor.Sync(); err != nil {
			return err
		}
	}
	b.Probe.At(stages.Bridge)
	records := d.records[:count]
	d.isWriting = true
	b.startCall(d, count, func() error { return b.guard.Write(ctx, records) })
	return nil
}

// deadLetter stores the rejected records that lead the delivery.
func (b *Bridge) deadLetter(d *delivery) error {
	now, leading := time.Now(), 0
	for ; leading < len(d.rejected) && d.rejected[leading].ID == d.records[leading].ID; leading++ {
		d.rejected[leading].RejectedAt = now
	}
	stored, err := b.letters.Add(d.rejected[:leading], d.cursor == b.Store.Requeue)
	if err != nil {
		return fmt.Errorf("a rejected record cannot be set aside: %w", err)
	}
	b.metrics.deadLettered.Add(float64(stored))
	b.status.setDeadLetters(b.letters.Totals())
	b.rejectLog.Do(func() {
		// The reason may quote the record, so it stays out of the log.
		b.Log.Warn("the sink rejects records; `penstock dead-letters list` shows why", zap.Stringer("first", d.records[0].ID))
	})
	d.rejected = d.rejected[stored:]
	d.pass(uint64(stored))
	return nil
}
