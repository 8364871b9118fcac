// Package bridge is the stage that delivers the log to one sink. It keeps all that
// sinksdk promises a sink: batching, time-outs, retries, splitting, dead letters
// and the cursors.
//
//	logs → logreader ─ batches → loop ─ one call at a time → guard → sink
//	                              │
//	                 decide ──────┴────── cursors and dead letters
//
// This package is the loop, and does the I/O. The three below it read the log,
// call the sink safely, and make the decisions.
package bridge

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/guard"
	"github.com/penstock-buffer/penstock/stages/bridge/internal/logreader"
	"github.com/penstock-buffer/penstock/stages/memory"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
)

const (
	// cursorSyncInterval bounds what a power cut makes a sink see again. After a
	// kill it is one batch at most, since the cursor is written after each.
	cursorSyncInterval = time.Second
	// hurryAt is the share of the cap past which batches no longer linger.
	hurryAt = 0.5
)

// Options are what a Bridge is made from.
type Options struct {
	Spec   sinksdk.Spec
	Sink   sinksdk.Sink
	Store  *store.Sink
	Memory *memory.Account
	// Pressure returns the share of the stream's disk cap that is in use.
	Pressure func() float64
	// Random seeds the jitter of retries, so that a simulation can repeat them.
	Random io.Reader
	// Trace is told of each delivered batch; see trace.Recorder.Delivered.
	Trace    func(sink string, wait, work time.Duration)
	Registry prometheus.Registerer
	Log      *zap.Logger
	Probe    stages.Probe
}

// Bridge is two goroutines: RunReader reads the next batch while Run delivers the
// last. Invariants:
//
//   - Run alone touches the cursors and the dead letters.
//   - A cursor passes a record only after the sink has accepted it, its dead
//     letter is synced, or it has been reported as damage.
//   - Run never waits for the sink, so commands and a stop always get through.
type Bridge struct {
	Options
	reader  *logreader.Reader
	guard   *guard.Guard
	metrics *metrics
	status  status

	commands       chan func()
	finishing      chan struct{}
	finish         sync.Once
	waitsOutOutage bool // set before finishing is closed
	ended          chan struct{}

	// The rest belongs to Run.
	letters *deadletter.Store // nil until they have been read
	live    *delivery         // the batch from the log, if there is one
	// rereading says that a batch which failed was dropped, and will be read again.
	rereading       bool
	lastWriteWorked bool
	requeue         requeue
	sizeLimit       decide.SizeLimit
	call            chan callResult // nil unless a call into the sink is running
	hold            hold
	syncDue         <-chan time.Time // nil while every cursor is synced
	done            bool
	rejectLog       rate.Sometimes
}

// New returns a bridge that has not touched its sink yet.
func New(options Options) *Bridge {
	b := &Bridge{
		Options: options, commands: make(chan func()), finishing: make(chan struct{}), ended: make(chan struct{}),
		hold: newHold(options.Random), rejectLog: rate.Sometimes{Interval: time.Minute},
	}
	var shards []logreader.Shard
	for _, c := range b.Store.Shards {
		shards = append(shards, logreader.Shard{Log: c.NewReader(), Cursor: c.State()})
	}
	b.reader = logreader.New(logreader.Options{
		Shards: shards, Limits: b.Spec.Limits, Memory: b.Memory, Hurry: func() bool { return b.Pressure() > hurryAt }, Finishing: b.finishing, Log: b.Log,
	})
	b.guard = &guard.Guard{Sink: b.Sink, Spec: b.Spec, Overdue: b.showHeld, Log: b.Log}
	b.metrics = newMetrics(b)
	return b
}

// Finish has the bridge deliver what the log holds, without lingering, and end.
// Unless it waits out an outage, it also ends if its sink fails once more.
func (b *Bridge) Finish(waitsOutOutage bool) {
	b.finish.Do(func() {
		b.waitsOutOutage = waitsOutOutage
		close(b.finishing)
	})
}

// RunReader reads batches for Run, until Run ends.
func (b *Bridge) RunReader() { b.reader.Run(b.ended) }

// Run delivers until Finish has had its effect, or the context ends.
func (b *Bridge) Run(ctx context.Context) {
	defer close(b.ended)
	defer b.shutDown()
	for finishing := b.finishing; ; {
		var batches <-chan *logreader.Batch
		if idle := b.work(ctx); idle {
			batches = b.reader.Batches()
		}
		if b.done || ctx.Err() != nil {
			return
		}
		if b.syncDue == nil && b.Store.HasUnsynced() {
			b.syncDue = time.After(cursorSyncInterval)
		}
		select {
		case batch := <-batches:
			b.receive(batch)
		case result := <-b.call:
			b.handleResult(ctx, result)
		case command := <-b.commands:
			command()
			b.hold.cutShort()
		case <-b.hold.retryDue:
			b.hold.retryDue = nil
		case <-b.syncDue:
			b.syncDue = nil
			_ = b.Store.SyncCursors() // a failure leaves them unsynced, and so sets the timer again
		case <-finishing:
			finishing, b.hold.finishing = nil, true
			b.reconsiderHold()
		case <-ctx.Done():
		}
	}
}

// work takes steps until it must wait: for the sink, for a retry, or for a batch.
// It reports true in the last case.
func (b *Bridge) work(ctx context.Context) (idle bool) {
	for !idle && b.call == nil && b.hold.retryDue == nil && !b.done && ctx.Err() == nil {
		var err error
		idle, err = b.step(ctx)
		if err != nil {
			b.beginHold(err)
		}
	}
	return idle
}

func (b *Bridge) step(ctx context.Context) (idle bool, err error) {
	switch {
	case b.letters == nil:
		return false, b.loadLetters()
	case !b.guard.IsOpen():
		// Even with nothing to send, so that a wrong setting shows at once.
		b.startCall(nil, 0, func() error { return b.guard.Open(ctx) })
		return false, nil
	}
	d, err := b.nextDelivery()
	switch {
	case err != nil:
		return false, err
	case d != nil:
		return false, b.advance(ctx, d)
	}
	if !b.rereading {
		b.endHold()
	}
	if b.lastWriteWorked {
		b.reader.SetDemand(logreader.Ahead)
	} else {
		b.reader.SetDemand(logreader.One)
	}
	return true, nil
}

func (b *Bridge) receive(batch *logreader.Batch) {
	switch {
	case !b.reader.IsCurrent(batch):
		b.reader.Recycle(batch)
	case batch.Final:
		b.done = true
	default:
		b.live, b.rereading = newLiveDelivery(b.Store.Shards[batch.Shard], batch), false
	}
}

// dropLive lets go of the batch from the log, once the sink is not reading it. Its
// cursor says what is left of it.
func (b *Bridge) dropLive() {
	d := b.live
	b.live, d.dropped = nil, true
	if !d.isWriting {
		b.reader.Recycle(d.batch)
	}
}

// seek has the reader discard what it has read ahead, and go on after what the
// bridge has.
func (b *Bridge) seek() {
	cursors := make([]cursor.State, len(b.Store.Shards))
	for i, c := range b.Store.Shards {
		cursors[i] = c.State()
	}
	if b.live != nil {
		cursors[b.live.batch.Shard] = cursor.State{Position: b.live.batch.End()}
	}
	b.reader.Seek(cursors)
}

// nextDelivery puts requeued letters between the log's batches. They also take
// turns with a batch that is stuck, since sending them may be what frees it.
func (b *Bridge) nextDelivery() (*delivery, error) {
	if b.live != nil && b.live.isDone() {
		b.finishLive()
	}
	if b.live == nil || b.requeue.hasTurn {
		if d, err := b.nextRequeued(); d != nil || err != nil {
			return d, err
		}
	}
	b.requeue.hasTurn = false
	return b.live, nil
}

func (b *Bridge) finishLive() {
	batch, began := b.live.batch, b.live.began
	b.live = nil
	b.status.setOldest(time.Time{})
	if batch.Lost == 0 {
		b.Trace(b.Spec.Config.Name, max(0, began.Sub(batch.SyncedAt)), time.Since(began))
	}
	b.reader.Recycle(batch)
}

func (b *Bridge) loadLetters() (err error) {
	// A killed process may have left the cursors only in the cache. They are synced
	// first, since segments are freed on their word.
	if err := b.Store.SyncCursors(); err != nil {
		return err
	}
	if b.letters, err = b.Store.OpenDeadLetters(b.Log); err != nil {
		return fmt.Errorf("reading dead letters: %w", err)
	}
	b.status.setDeadLetters(b.letters.Totals())
	return nil
}

// shutDown gives the sink a short grace to return and to close, and no more.
func (b *Bridge) shutDown() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	returned := b.awaitCall(ended)
	if err := b.Store.SyncCursors(); err != nil {
		b.Log.Warn("some records may be sent again after the next start", zap.Error(err))
	}
	b.Store.Close()
	if b.letters != nil {
		b.letters.Close()
	}
	if b.live != nil {
		b.Memory.Give(b.live.batch.Memory)
	}
	if returned {
		b.startCall(nil, 0, func() error { b.guard.Close(ended); return nil })
		b.awaitCall(ended)
	}
}
