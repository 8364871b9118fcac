package sim

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

const sinkTimeout = 300 * time.Millisecond

// The ways in which a sink misbehaves. Those in afterStoring leave the outcome
// unknown to the server.
const (
	sinkFails          event = "sink fails"
	sinkThrottles      event = "sink throttles"
	sinkTooLarge       event = "sink finds a batch too large"
	sinkPartial        event = "sink takes part of a batch"
	sinkLosesReply     event = "sink loses its reply"
	sinkHangs          event = "sink hangs"
	sinkIgnoresTimeout event = "sink ignores its time-out"
	sinkPanics         event = "sink panics"
	sinkRejects        event = "sink rejects"
)

var (
	beforeStoring = []event{sinkFails, sinkThrottles, sinkTooLarge, sinkPartial}
	afterStoring  = []event{sinkLosesReply, sinkHangs, sinkIgnoresTimeout, sinkPanics}
	errSink       = errors.New("simulated sink failure")
	errPoison     = errors.New("simulated bad record")
)

// sink is one process's connection to a destination.
type sink struct {
	life *life
	to   *destination
	busy atomic.Bool
	// The server's calls are serial, so these need no lock.
	calls  int
	isOpen bool
	// droppedAtHold begins the last failed batch that was too large to keep.
	droppedAtHold sinksdk.ID
}

func (l *life) factories() (factories []sinksdk.Factory) {
	for _, kind := range []dedup{noDedup, byMark, byStableKey} {
		factories = append(factories, sinksdk.Factory{Scheme: string(kind), StableBatches: kind == byStableKey, New: func(c sinksdk.Config) (sinksdk.Sink, error) {
			return &sink{life: l, to: l.sinkNamed(c.Name)}, nil
		}})
	}
	return factories
}

// call gives an operation its delay and its fault, if any.
func (s *sink) call(needsOpen bool, do func(*rand.Rand, event) error) error {
	l := s.life
	wasBusy := s.busy.Swap(true)
	if wasBusy || s.isOpen != needsOpen {
		l.failf(sinkContract, "%s was called out of turn", s.to.name)
	}
	defer s.busy.Store(false)
	s.calls++
	rng := l.rngFor(s.to.name, s.calls)
	time.Sleep(randomDuration(rng, 2*time.Millisecond))
	var fault event
	switch {
	case l.process.IsDead() || !l.faultsOff.Load() && l.sinksDown.Load() && (!l.plan.firstSinkWorks || s.to != l.sinks[0]):
		fault = sinkFails
	case !l.faultsOff.Load() && chance(rng, l.plan.sinkOdds):
		fault = oneOf(rng, oneOf(rng, beforeStoring, afterStoring)...)
	}
	return do(rng, fault)
}

func (s *sink) Open(ctx context.Context) error {
	return s.call(false, func(_ *rand.Rand, fault event) error {
		err := misbehave(ctx, fault)
		s.isOpen = err == nil
		return err
	})
}

func (s *sink) Close() error {
	return s.call(true, func(*rand.Rand, event) error {
		s.isOpen = false
		return nil
	})
}

func (s *sink) Write(ctx context.Context, batch sinksdk.Batch) error {
	l := s.life
	return s.call(true, func(rng *rand.Rand, fault event) (err error) {
		if l.process.IsDead() {
			return simdisk.ErrCrashed
		}
		if !l.faultsOff.Load() && s.isOverShare(batch) && chance(rng, l.plan.sinkOdds) {
			fault = sinkFails // such batches are rare, and a hold drops them
		}
		l.locked(func() {
			err = s.answer(rng, fault, batch)
			s.noteBatchMemory(batch, fault == sinkFails || fault == sinkThrottles || fault == sinkLosesReply)
		})
		l.disk.Notef("%s got %s: %v %s", s.to.name, batch.Key(), err, fault)
		if err != nil {
			return err
		}
		time.Sleep(randomDuration(rng, time.Millisecond)) // the reply is on its way
		err = misbehave(ctx, fault)
		l.locked(func() { l.identify(s.to, batch) }) // the server must not have reused its memory yet
		return err
	})
}

// answer stores what the destination takes of a batch, and says why not the rest.
func (s *sink) answer(rng *rand.Rand, fault event, batch sinksdk.Batch) error {
	l, d := s.life, s.to
	records := l.identify(d, batch)
	if fault != "" {
		l.coverage.seen[fault]++
	}
	switch {
	case records == nil || fault == sinkFails:
		return errSink
	case fault == sinkThrottles:
		return sinksdk.RetryAfter(randomDuration(rng, 100*time.Millisecond), errSink)
	case fault == sinkTooLarge && d.known(batch) == 0:
		if len(records) == 1 {
			d.outcomeOf(records[0]).rejected = true
		}
		return sinksdk.TooLarge(errSink)
	}
	var bad []int
	for i := d.known(batch); i < len(records); i++ {
		if s.isPoison(batch.Records[i].ID) {
			bad, d.outcomeOf(records[i]).rejected = append(bad, i), true
		}
	}
	takesParts := d.dedup != byStableKey
	switch {
	case len(bad) > 0:
		l.coverage.seen[sinkRejects]++
		cause := sinksdk.Reject(errPoison, bad[:rng.IntN(len(bad)+1)]...)
		if !takesParts || chance(rng, 0.7) {
			return cause
		}
		l.store(d, batch, records[:bad[0]])
		return sinksdk.Partial(bad[0], cause)
	case fault == sinkPartial && takesParts:
		accepted := rng.IntN(len(records) + 1)
		l.store(d, batch, records[:accepted])
		return sinksdk.Partial(accepted, errSink)
	}
	l.store(d, batch, records)
	return nil
}

// isPoison compares a number that is fixed for the ID with this life's odds. So a
// record that was rejected before a crash may be rejected again, or be accepted.
func (s *sink) isPoison(id sinksdk.ID) bool {
	l := s.life
	return l.plan.poison > 0 && !l.faultsOff.Load() && chance(simdisk.Dice(l.seed, s.to.name+string(id[:]), 0), l.plan.poison)
}

func misbehave(ctx context.Context, fault event) error {
	switch fault {
	case "":
		return nil
	case sinkHangs:
		<-ctx.Done()
		return ctx.Err()
	case sinkIgnoresTimeout:
		time.Sleep(4 * sinkTimeout)
	case sinkPanics:
		panic(errSink)
	}
	return errSink
}
