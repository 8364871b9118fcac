package sinktest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

type clause struct {
	name  string
	check func(*trial)
}

// clausesFor returns the general clauses, and those that the factory has opted in to.
func clausesFor(factory sinksdk.Factory) []clause {
	all := slices.Clone(clauses)
	for _, optIn := range optInClauses {
		if optIn.applies(factory) {
			all = append(all, optIn.clause)
		}
	}
	return all
}

var clauses = []clause{
	{"order", keepsOrder},
	{"exact bytes", keepsExactBytes},
	{"equal payloads", keepsEqualPayloads},
	{"interleaved runs", keepsRunsApart},
	{"repeated batch", takesRepeats},
	{"poison record", rejectsOnlyPoison},
	{"cancellation", survivesCancellation},
	{"stalled destination", givesUpOnStall},
	{"reopening", reopens},
}

// keepsOrder reads back after each Write, which also catches a sink that
// returns before it has stored.
func keepsOrder(tr *trial) {
	records, start := tr.Payloads.numbered(0, 300), 0
	for _, end := range []int{1, 8, 299, 300} {
		tr.deliver(records[start:end])
		tr.must(tr.holds(records[:end]))
		start = end
	}
}

func keepsExactBytes(tr *trial) {
	records := tr.Payloads.awkward()
	tr.deliver(records)
	tr.must(tr.holds(records))
}

// keepsEqualPayloads catches deduplication by content: only IDs tell records apart.
func keepsEqualPayloads(tr *trial) {
	records := Batch(slices.Repeat([]string{tr.Payloads.spell(0, "same")}, 4)...).Records
	for batch := range slices.Chunk(records, 2) {
		tr.deliver(batch)
	}
	tr.must(tr.holds(records))
}

// keepsRunsApart alternates between two runs, as two shards do. Both number
// their records from 1.
func keepsRunsApart(tr *trial) {
	first, second := tr.Payloads.numbered(0, 6), tr.Payloads.numbered(6, 6)
	for _, batch := range [][]sinksdk.Record{first[:4], second[:2], first[4:], second[2:]} {
		tr.deliver(batch)
	}
	stored := tr.stored()
	// Order is promised only within a run.
	rank := map[string]int{}
	for _, record := range second {
		rank[string(record.Payload)] = 1
	}
	slices.SortStableFunc(stored, func(a, b string) int { return rank[a] - rank[b] })
	tr.must(compare(stored, slices.Concat(first, second)))
}

func takesRepeats(tr *trial) {
	records := tr.Payloads.numbered(0, 12)
	for _, before := range []func(){func() { tr.deliver(records[:8]) }, tr.reopen, tr.restart} {
		before()
		tr.deliver(records[:8])
		if err := tr.holdsAfterRepeats(records[:8]); err != nil {
			tr.t.Fatalf("after a repeat: %v", err)
		}
	}
	// Without stable batches, a restart cuts the same records differently.
	next := [][]sinksdk.Record{records[:3], records[3:]}
	if tr.Factory.StableBatches {
		next = [][]sinksdk.Record{records[8:]}
	}
	for _, batch := range next {
		tr.deliver(batch)
	}
	tr.must(tr.holdsAfterRepeats(records))
}

// poisoned returns a new run with poison at those indexes, or skips the clause.
func (tr *trial) poisoned(count int, indexes ...int) []sinksdk.Record {
	if tr.Poison == nil {
		tr.t.Skip("the subject names no poison payload")
	}
	records := tr.Payloads.numbered(0, count)
	for _, index := range indexes {
		records[index].Payload = tr.Poison
	}
	return records
}

func rejectsOnlyPoison(tr *trial) {
	const poisoned = 3
	records := tr.poisoned(7, poisoned)
	for next, most := 0, len(records); next <= poisoned; {
		batch := tr.within(records[next:min(next+most, len(records))])
		err := tr.write(tr.t.Context(), batch)
		outcome, at := sinksdk.Classify(err), poisoned-next
		switch {
		case errors.Is(err, errBreach):
			tr.t.Fatal(err)
		case at >= len(batch) && err != nil:
			tr.t.Fatalf("writing good records after a rejection: %v", err)
		case at >= len(batch):
			next += len(batch)
			continue
		case err == nil || outcome.Accepted > at:
			tr.t.Fatal("the poison record was accepted")
		case !outcome.Rejected && !outcome.TooLarge:
			tr.t.Fatalf("the poison record would be retried for ever; mark its error with Reject: %v", err)
		case len(outcome.Indexes) > 0 && !slices.Equal(outcome.Indexes, []int{at}):
			tr.t.Fatalf("the sink rejected indexes %v; the poison record is at %d", outcome.Indexes, at)
		}
		next += outcome.Accepted
		if err := tr.holds(records[:next]); err != nil {
			tr.t.Fatalf("a rejected batch must store only what Partial reports: %v", err)
		}
		if len(batch) == 1 {
			next++ // it is a dead letter now
		}
		most = max(1, len(batch)/2)
	}
	tr.deliver(records[poisoned+1:])
	tr.must(tr.holds(slices.Delete(records, poisoned, poisoned+1)))
}

// survivesCancellation ends the context before a Write, then at several
// moments during one.
func survivesCancellation(tr *trial) {
	delays := []time.Duration{0, 100 * time.Microsecond, time.Millisecond, 5 * time.Millisecond}
	records, done := tr.Payloads.numbered(0, 20*len(delays)), 0
	for _, delay := range delays {
		batch := tr.within(records[done : done+20])
		ctx, cancel := context.WithTimeout(tr.t.Context(), delay)
		err := tr.write(ctx, batch)
		cancel()
		tr.retryInterrupted(batch, err)
		done += len(batch)
		if err := tr.holdsAfterRepeats(records[:done]); err != nil {
			tr.t.Fatalf("after a Write whose context ended: %v", err)
		}
	}
}

func givesUpOnStall(tr *trial) {
	if tr.destination.Stall == nil {
		tr.t.Skip("the destination cannot be stalled")
	}
	batch := tr.within(tr.Payloads.numbered(0, 5))
	ctx, cancel := context.WithTimeout(tr.t.Context(), 100*time.Millisecond)
	defer cancel()
	resume := tr.destination.Stall()
	err := tr.write(ctx, batch)
	resume()
	if err == nil {
		tr.t.Fatal("Sink.Write returned nil while the destination answered nothing")
	}
	tr.retryInterrupted(batch, err)
	tr.must(tr.holdsAfterRepeats(batch))
}

// retryInterrupted follows up a Write whose context ended.
func (tr *trial) retryInterrupted(batch []sinksdk.Record, err error) {
	if err != nil {
		tr.reopenAfter(err)
		tr.deliver(batch[sinksdk.Classify(err).Accepted:])
	}
}

func (tr *trial) reopenAfter(err error) {
	switch outcome := sinksdk.Classify(err); {
	case errors.Is(err, errBreach):
		tr.t.Fatal(err)
	case outcome.Rejected || outcome.TooLarge:
		tr.t.Fatalf("the records were blamed for an ended context: %v", err)
	}
	_ = tr.sink.Close() // a connection that was cut may fail to close
	tr.open()
}

func reopens(tr *trial) {
	records := tr.Payloads.numbered(0, 12)
	for i, after := range []func(){tr.reopen, tr.reopen, tr.restart, tr.reopen} {
		tr.deliver(records[3*i : 3*i+3])
		after()
	}
	tr.must(tr.holds(records))
}
