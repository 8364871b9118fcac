package stages

import (
	"errors"
	"reflect"
	"slices"
	"testing"
)

type producer struct{ name string }

func (*producer) Answer(*Request, Reply) {}
func (*producer) Flush()                 {}

func add(b *Batch, r Request, mayShare bool) {
	for range r.Count {
		b.Records.Add([]byte("record"))
	}
	if !mayShare || !b.Extend(r) {
		b.Add(r, 0)
	}
}

func TestOnlyLikePushesOfOneProducerShareARequest(t *testing.T) {
	var b Batch
	one, other := &producer{"one"}, &producer{"other"}
	for _, r := range []Request{
		{From: one, Count: 1},
		{From: one, Count: 1},
		{From: other, Count: 1},
		{From: other, Tier: Buffered, Count: 1},
		{From: other, Tier: Buffered, Tag: 1, Count: 1},
	} {
		add(&b, r, true)
	}
	add(&b, Request{From: one, Count: 3}, false)
	add(&b, Request{From: one, Count: 2}, false)
	want := []Request{
		{From: one, Count: 2},
		{From: other, Count: 1, Index: 2},
		{From: other, Tier: Buffered, Count: 1, Index: 3},
		{From: other, Tier: Buffered, Tag: 1, Count: 1, Index: 4},
		{From: one, Count: 3, Index: 5},
		{From: one, Count: 2, Index: 8},
	}
	if !slices.Equal(b.Requests, want) || b.ByTier != [Tiers]int{Durable: 8, Buffered: 2} {
		t.Errorf("got %+v with %v by tier\nwant %+v", b.Requests, b.ByTier, want)
	}
}

func TestOnlyStoredDurableRecordsWaitForASync(t *testing.T) {
	durable, buffered := Request{Count: 1}, Request{Tier: Buffered, Count: 1}
	for name, c := range map[string]struct {
		requests         []Request
		refusal          error
		immediate, waits bool
	}{
		"durable":      {requests: []Request{durable}, waits: true},
		"refused":      {requests: []Request{durable}, refusal: errors.New("full")},
		"buffered":     {requests: []Request{buffered}, immediate: true},
		"both":         {requests: []Request{buffered, durable}, immediate: true, waits: true},
		"health check": {requests: []Request{{}}, immediate: true},
		"hang-up":      {requests: []Request{{Last: true}}, immediate: true},
	} {
		b := Batch{Refusal: c.refusal}
		for _, r := range c.requests {
			add(&b, r, false)
		}
		if b.HasImmediateReply != c.immediate || b.WaitsForSync() != c.waits || b.Size() == 0 {
			t.Errorf("%s: immediate %v, waits %v, size %d", name, b.HasImmediateReply, b.WaitsForSync(), b.Size())
		}
	}
}

func TestResetBatchRemembersNoOutcome(t *testing.T) {
	b := Batch{Number: 7, Refusal: errors.New("full"), SyncError: errors.New("failed"), Block: []byte("block"), Rolled: true}
	add(&b, Request{From: new(producer), Tier: Buffered, Count: 1}, false)
	b.Reset()
	if !reflect.DeepEqual(b, Batch{Requests: []Request{}, Records: b.Records}) || b.Size() != 0 || b.Requests[:1][0].From != nil {
		t.Errorf("left: %+v", b)
	}
}
