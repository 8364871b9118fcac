package ingest

import "github.com/penstock-buffer/penstock/stages"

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
	batch.Records.AddEncoded(s.records, s.count)
	batch.Add(stages.Request{From: s, Tier: s.tier, Count: s.count, Last: true}, s.received)
}

// Submit stores count records in one block, all or none, and waits for the
// outcome. They are encoded as by block.AppendRecord, and must leave 2 MiB of
// block.MaxBody free. The caller bounds how many submissions wait at once, and
// must not reuse the memory after a refusal.
func (h *Hub) Submit(records []byte, count int, tier stages.Tier) stages.Reply {
	s := &submission{records: records, count: count, tier: tier, received: stages.Now(), reply: make(chan stages.Reply, 1)}
	source := h.Sources[h.Pick()]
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
