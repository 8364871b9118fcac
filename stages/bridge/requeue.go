package bridge

import (
	"slices"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// requeue is the source of dead letters that an operator has requeued. They come
// as runs with new IDs, and have a cursor of their own.
type requeue struct {
	source
	run   sinksdk.Run      // zero between runs
	later []sinksdk.Record // of the run, and not yet in a delivery
	// changes counts the commands that are changing letters. No run begins
	// meanwhile, or a letter that is rejected again could be requeued twice.
	changes int
}

// refillRequeued gives the source its next records, if any are ready.
func (b *Bridge) refillRequeued() error {
	for r := &b.requeue; r.rest == nil; {
		var err error
		switch {
		case len(r.later) > 0:
			b.cutRequeued()
			return nil
		case len(r.window) > 0:
			return nil
		case r.run != sinksdk.Run{}:
			if err = b.letters.RemoveRequeued(r.run); err == nil {
				r.run = sinksdk.Run{}
			}
		case r.changes > 0 || b.letters.Totals().Requeued == 0:
			return nil
		default:
			if err = b.beginRequeuedRun(); err == nil && r.run == (sinksdk.Run{}) {
				b.status.setDeadLetters(b.letters.Totals())
				return nil
			}
		}
		b.status.setDeadLetters(b.letters.Totals())
		if err != nil {
			return err
		}
	}
	return nil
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
	r.later = slices.DeleteFunc(records, func(record sinksdk.Record) bool { return sent.HasPassed(record.ID) })
	return nil
}

func (b *Bridge) cutRequeued() {
	r := &b.requeue
	start := wab.Position{Run: r.run, Seq: r.later[0].ID.Seq() - 1}
	pending := b.Store.Requeue.State().From(start).FirstPending()
	count := decide.BatchLength(r.later, b.Spec.Limits, pending)
	r.rest, r.later = newDelivery(b.Store.Requeue, start, r.later[:count], pending > 0 && b.terms.Exact), r.later[count:]
}
