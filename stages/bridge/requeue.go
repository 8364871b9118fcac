package bridge

import (
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// requeue is the progress through dead letters that an operator has requeued.
// They come as runs with new IDs, and have a cursor of their own.
type requeue struct {
	run      sinksdk.Run
	delivery *delivery        // nil between runs
	rest     []sinksdk.Record // of the run, after the delivery
	// hasTurn lets them go ahead of a batch from the log that has failed.
	hasTurn bool
}

// nextRequeued returns the delivery to go on with, or nil if no letters are ready.
func (b *Bridge) nextRequeued() (*delivery, error) {
	r := &b.requeue
	for r.delivery != nil || b.letters.Totals().Requeued > 0 {
		var err error
		switch {
		case r.delivery == nil:
			err = b.beginRequeuedRun()
		case !r.delivery.isDone():
			return r.delivery, nil
		case len(r.rest) > 0:
			b.cutRequeued()
		default:
			if err = b.letters.RemoveRequeued(r.run); err == nil {
				r.delivery = nil
				b.status.setOldest(time.Time{})
				b.status.setDeadLetters(b.letters.Totals())
				continue
			}
		}
		b.status.setDeadLetters(b.letters.Totals())
		if err != nil || r.delivery == nil {
			return nil, err
		}
	}
	return nil, nil
}

func (b *Bridge) beginRequeuedRun() error {
	r, sent := &b.requeue, b.Store.Requeue.State()
	records, err := b.letters.NextRequeued(sent.Run)
	if err != nil || len(records) == 0 {
		return err
	}
	// These letters will be removed. If a power cut then moved a cursor back over
	// their records, those would be sent a second time.
	if err := b.Store.SyncCursors(); err != nil {
		return err
	}
	r.run = records[0].ID.Run()
	r.rest = slices.DeleteFunc(records, func(record sinksdk.Record) bool { return sent.HasPassed(record.ID) })
	b.cutRequeued()
	return nil
}

func (b *Bridge) cutRequeued() {
	r, saved := &b.requeue, b.Store.Requeue.State()
	start := wab.Position{Run: r.run}
	if len(r.rest) > 0 {
		start.Seq = r.rest[0].ID.Seq() - 1
	}
	if saved.Position != start {
		saved.Pending = 0
	}
	count := decide.BatchLength(r.rest, b.Spec.Limits, saved.Pending)
	r.delivery, r.rest = newDelivery(b.Store.Requeue, start, r.rest[:count], saved.Pending > 0), r.rest[count:]
}
