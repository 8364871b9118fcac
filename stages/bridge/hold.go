package bridge

import (
	"io"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/bridge/internal/decide"
)

// hold is the state of a sink whose last attempt failed. Its records stay in the
// buffer, and it is retried for ever.
type hold struct {
	retryDue <-chan time.Time // nil unless the bridge is waiting to retry
	// throttled says that the sink asked for this wait, so nothing shortens it.
	throttled             bool
	finishing, hadLastTry bool

	pauses backoff.ExponentialBackOff
	jitter *rand.Rand // the library's own cannot be seeded
}

func newHold(random io.Reader) hold {
	var seed [32]byte
	_, _ = io.ReadFull(random, seed[:]) // any seed will do
	return hold{
		pauses: backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: 10 * time.Second},
		jitter: rand.New(rand.NewChaCha8(seed)),
	}
}

// cutShort retries at once, as after a command that may have removed the cause.
func (h *hold) cutShort() {
	if !h.throttled {
		h.retryDue = nil
	}
}

func (b *Bridge) beginHold(cause error) {
	b.Store.NoteError(cause)
	b.showHeld(cause)
	h := &b.hold
	longest, wait := h.pauses.NextBackOff(), decide.Throttle(cause)
	h.throttled = wait > 0
	if !h.throttled {
		wait = longest - time.Duration(h.jitter.Int64N(int64(longest/2)))
	}
	h.retryDue = time.After(wait)
	b.requeue.hasTurn = !b.requeue.hasTurn
	b.releaseMemory()
	b.reconsiderHold()
}

// releaseMemory keeps a holding sink within its own share, so that an outage takes
// nothing from the sinks that work.
func (b *Bridge) releaseMemory() {
	b.lastWriteWorked = false
	if d := b.live; d != nil && len(d.records) > 0 && d.batch.Memory > b.Memory.Private {
		d.setPending(d.unknown)
		b.dropLive()
		b.rereading = true
	}
	b.seek()
}

// reconsiderHold keeps a holding sink from delaying a stop.
func (b *Bridge) reconsiderHold() {
	h := &b.hold
	if !h.finishing || h.retryDue == nil {
		return
	}
	hasBacklog := b.letters == nil || b.Snapshot().Backlog > 0
	switch decide.WhileFinishing(decide.Finishing{Patient: b.waitsOutOutage, HasBacklog: hasBacklog, Throttled: h.throttled, HadLastTry: h.hadLastTry}) {
	case decide.TryOnceMore:
		h.retryDue, h.hadLastTry = nil, true
	case decide.End:
		b.done = true
	}
}

func (b *Bridge) endHold() {
	b.hold.pauses.Reset()
	b.hold.hadLastTry = false
	if lasted, wasHolding := b.status.resume(); wasHolding {
		b.Log.Info("the sink is delivering again", zap.Duration("after", lasted.Round(time.Millisecond)))
	}
}

// showHeld may be called from any goroutine.
func (b *Bridge) showHeld(cause error) {
	text := b.Spec.Redact(cause.Error())
	b.status.hold(text, func() {
		b.Log.Warn("the sink is holding; its records stay in the buffer and will be retried", zap.String("error", text))
	})
}
