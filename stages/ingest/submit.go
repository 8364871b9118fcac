package ingest

import (
	"cmp"
	"errors"

	"github.com/penstock-buffer/penstock/stages"
)

var errStalled = errors.New("the buffer has hung")

// submission is a producer that makes one request.
type submission struct {
	records  []byte
	count    int
	tier     stages.Tier
	received stages.Instant
	reply    chan stages.Reply
}

func (s *submission) Answer(_ *stages.Request, reply stages.Reply) { s.reply <- reply }

func (*submission) Flush() {}

func (s *submission) addTo(batch *stages.Batch) {
	batch.Records.TakeEncoded(s.records, s.count)
	s.records = nil // they may be huge, and need not be held until the ack
	batch.Add(stages.Request{From: s, Tier: s.tier, Count: s.count, Last: true}, s.received)
}

// Submitter hands over the records of one connection. It keeps to one shard, so
// that they reach a sink in the order of their acks.
type Submitter func(records []byte, count int, tier stages.Tier) stages.Reply

// NewSubmitter picks a shard for a connection.
func (h *Hub) NewSubmitter() Submitter {
	source := h.Sources[h.Pick()]
	return func(records []byte, count int, tier stages.Tier) stages.Reply {
		return h.submit(source, records, count, tier)
	}
}

// Submit stores count records in one block, all or none, and waits for the
// outcome. They are encoded as by block.AppendRecord, and must leave 2 MiB of
// block.MaxBody free. The caller bounds how many submissions wait at once, and
// gives up the memory of the records.
func (h *Hub) Submit(records []byte, count int, tier stages.Tier) stages.Reply {
	return h.NewSubmitter()(records, count, tier)
}

func (h *Hub) submit(source *Source, records []byte, count int, tier stages.Tier) stages.Reply {
	if source.Stalled.Load() {
		// The queue itself may be what hangs, and would then never refuse it.
		return stages.Reply{Refusal: cmp.Or(source.Refusal(), errStalled)}
	}
	s := &submission{records: records, count: count, tier: tier, received: stages.Now(), reply: make(chan stages.Reply, 1)}
	if !source.Post(func(*stages.Batch) { source.submissions = append(source.submissions, s) }) {
		return stages.Reply{Refusal: ErrStopping}
	}
	select {
	case reply := <-s.reply:
		return reply
	case <-h.Aborted.Done():
		return stages.Reply{Refusal: ErrStopping, MaybeStored: true}
	}
}
