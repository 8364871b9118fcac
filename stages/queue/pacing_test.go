package queue

import (
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/stages"
)

func batchOf(tier stages.Tier, size int) *stages.Batch {
	batch := new(stages.Batch)
	if size > 0 {
		batch.Records.Add(make([]byte, size))
		batch.Add(stages.Request{Tier: tier, Count: 1}, 0)
	}
	return batch
}

func TestNextActionFollowsFromWhatIsInFlight(t *testing.T) {
	empty, small, large := batchOf(stages.Durable, 0), batchOf(stages.Durable, 10), batchOf(stages.Durable, overlapBytes)
	full, buffered := batchOf(stages.Durable, batchBytes), batchOf(stages.Buffered, 10)
	for name, c := range map[string]struct {
		state pacing
		batch *stages.Batch
		ended bool
		want  action
	}{
		"idle":                              {batch: empty, want: fill},
		"a lone push":                       {batch: small, want: pass},
		"small, behind another":             {state: pacing{inFlight: 1}, batch: small, want: nap},
		"the same, after a buffered push":   {state: pacing{inFlight: 1, sawBuffered: true}, batch: small, want: fill},
		"the same, after a nap in vain":     {state: pacing{inFlight: 1, napsFail: true}, batch: small, want: fill},
		"the same, with the source ended":   {state: pacing{inFlight: 1}, batch: small, ended: true, want: waitForBatch},
		"large, within the depth":           {state: pacing{inFlight: depth - 1}, batch: large, want: pass},
		"large, at the depth":               {state: pacing{inFlight: depth}, batch: large, want: nap},
		"full, at the depth":                {state: pacing{inFlight: depth}, batch: full, want: waitForRoom},
		"full, in a congested pipeline":     {state: pacing{inFlight: depth, congested: true}, batch: full, want: pass},
		"full, congested, and out of bytes": {state: pacing{inFlight: depth, congested: true, bytes: maxFull * batchBytes}, batch: full, want: waitForBatch},
		"stalled":                           {state: pacing{inFlight: depth, bytes: maxFull * batchBytes, stalled: true}, batch: small, want: pass},
		"stalled, with nothing read":        {state: pacing{inFlight: depth, stalled: true}, batch: empty, want: fill},
		"buffered, behind a slow sync":      {state: pacing{inFlight: 100}, batch: buffered, want: pass},
		"buffered, behind slow writes":      {state: pacing{inFlight: depth, unwritten: depth}, batch: buffered, want: fill},
		"buffered, with the pipes at full":  {state: pacing{inFlight: stages.MaxInFlight}, batch: buffered, want: fill},
	} {
		c.state.batchBytes = batchBytes
		if got := c.state.next(c.batch, !c.ended); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestQueueSpinsOnceAndOnlyWhilePushesFollowAcksClosely(t *testing.T) {
	p, now := pacing{batchBytes: batchBytes}, stages.Instant(0)
	roundTrip := func(gap time.Duration) time.Duration {
		batch := batchOf(stages.Durable, 10)
		batch.Stamps.Received = now + stages.Instant(gap)
		p.passed(batch)
		now += stages.Instant(time.Millisecond)
		p.returned(returned{batch, true, true, now})
		return p.takeSpin()
	}
	if first, again := roundTrip(spinTime/2), p.takeSpin(); first != spinTime || again != 0 {
		t.Errorf("after a close push it spins for %v, and then for %v", first, again)
	}
	if spin := roundTrip(2 * spinTime); spin != 0 {
		t.Errorf("after a late push it spins for %v", spin)
	}
}
