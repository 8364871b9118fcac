package queue

import (
	"time"

	"github.com/penstock-buffer/penstock/stages"
)

const (
	// depth is how many batches may be in flight before the next is held back to
	// grow. So groups form under load, and no timer delays a lone push.
	depth = 3
	// overlapBytes is the size from which durable batches overlap. A smaller one
	// is packed and written in less time than it takes to wake the stages, so it
	// grows until the one before it is acked.
	overlapBytes = 16 << 10
	// maxFull bounds the bytes in flight, in full batches, when they pass the depth.
	maxFull = 16

	// spinTime is how long the queue may poll for a push instead of sleeping.
	spinTime      = 80 * time.Microsecond
	maxSpinCredit = 4
	// napTime is how long the queue may leave its sockets unread, and noNapsFor
	// how long a buffered push rules that out.
	napTime   = time.Millisecond
	noNapsFor = time.Second
	// congestedAfter is how long a full batch waits before the pipeline counts as congested.
	congestedAfter = 20 * time.Millisecond
)

// action is what the queue does next with the batch that it is filling.
type action uint8

const (
	fill         action = iota // read more requests into it
	pass                       // send it to the next stage
	nap                        // wait for a batch to return, for napTime at most
	waitForRoom                // the same, for congestedAfter at most
	waitForBatch               // the same, with no limit
)

// pacing decides when a batch passes, and how the queue waits. It is told what
// happens, and reads no clock, timer or channel.
type pacing struct {
	batchBytes int

	// A batch is in flight until all its replies are sent. Unwritten counts only
	// those with an immediate reply that have not come back from write.
	inFlight, unwritten, bytes int
	lastSize                   int // of the batch passed last
	congested                  bool
	// stalled says that a stage or the disk has hung for so long that pushes are refused.
	stalled bool

	// A lone producer answers each ack with a push, sooner than a sleeping thread
	// can wake. While pushes come that soon, credit builds up, and the queue polls
	// once each time that the pipeline empties.
	spinCredit int
	spinDue    bool
	emptiedAt  stages.Instant

	// While no durable batch could pass anyway, reading all the sockets later is
	// much cheaper than being woken by each. But a buffered push must not wait for
	// a sync, so naps end when one is seen, or when a nap brings no progress.
	sawBuffered bool
	bufferedAt  stages.Instant
	napsFail    bool
	progressed  bool // a batch has returned since the nap's timer was set
}

// next takes whether the source may still have more.
func (p *pacing) next(batch *stages.Batch, more bool) action {
	full := batch.Size() >= p.batchBytes
	switch {
	case p.stalled && len(batch.Requests) > 0 && p.inFlight < stages.MaxInFlight:
		return pass // to ack, with a refusal
	case p.stalled && !full && more:
		return fill
	case len(batch.Requests) > 0 && p.mayPass(batch, full):
		return pass
	case full && !p.congested:
		return waitForRoom
	case full || !more:
		return waitForBatch
	case !batch.HasImmediateReply && p.isBusy(batch) && !p.napsFail && !p.sawBuffered:
		return nap
	default:
		return fill
	}
}

// mayPass keeps a slow sync from holding up buffered pushes, in two ways. A batch
// with an immediate reply ignores the batches that only wait for a sync. And in a
// congested pipeline full batches pass too, so that the sockets are still read.
func (p *pacing) mayPass(batch *stages.Batch, full bool) bool {
	switch {
	case p.inFlight >= stages.MaxInFlight-stages.MaxRefused || p.bytes >= maxFull*p.batchBytes:
		return false
	case batch.HasImmediateReply:
		return p.unwritten < depth
	default:
		return !p.isBusy(batch) || p.congested && full
	}
}

// isBusy reports whether a durable batch must wait for those in flight.
func (p *pacing) isBusy(batch *stages.Batch) bool {
	if max(p.lastSize, batch.Size()) < min(overlapBytes, p.batchBytes) {
		return p.inFlight > 0
	}
	return p.inFlight >= depth
}

// needsReturns reports whether a batch that returns must interrupt a fill: to
// let a waiting batch pass, or to start a spin.
func (p *pacing) needsReturns(batch *stages.Batch) bool {
	return len(batch.Requests) > 0 || p.inFlight == 1 && p.spinCredit > 0
}

// takeSpin returns how long the next fill may poll.
func (p *pacing) takeSpin() time.Duration {
	due := p.spinDue && p.spinCredit > 0
	p.spinDue = false
	if due {
		return spinTime
	}
	return 0
}

func (p *pacing) passed(batch *stages.Batch) {
	if p.inFlight == 0 && batch.Stamps.Received.Sub(p.emptiedAt) < spinTime {
		p.spinCredit = min(p.spinCredit+1, maxSpinCredit)
	} else {
		p.spinCredit = max(p.spinCredit-1, 0)
	}
	p.spinDue = false
	if batch.ByTier[stages.Buffered] > 0 {
		p.sawBuffered, p.bufferedAt = true, batch.Stamps.Queued
	} else if batch.Stamps.Queued.Sub(p.bufferedAt) > noNapsFor {
		p.sawBuffered = false
	}
	p.inFlight++
	p.lastSize = batch.Size()
	p.bytes += p.lastSize
	if batch.HasImmediateReply {
		p.unwritten++
	}
}

func (p *pacing) returned(r returned) {
	if r.written && r.batch.HasImmediateReply {
		p.unwritten--
	}
	if !r.done {
		return
	}
	p.congested, p.napsFail, p.progressed = false, false, true
	p.bytes -= r.batch.Size()
	p.inFlight--
	if p.inFlight == 0 {
		p.emptiedAt, p.spinDue = r.at, true
	}
}

func (p *pacing) napBegan()    { p.progressed = false }
func (p *pacing) napEnded()    { p.napsFail = !p.progressed }
func (p *pacing) foundNoRoom() { p.congested = true }
