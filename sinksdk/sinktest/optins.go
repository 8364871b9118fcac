package sinktest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// optInClauses ask more than the general contract, so each runs only for a factory
// that has opted in.
var optInClauses = []struct {
	clause
	applies func(sinksdk.Factory) bool
}{
	{clause{"writes in flight", takesConcurrentWrites}, func(f sinksdk.Factory) bool { return f.ConcurrentWrites }},
	{clause{"smaller batch", takesSmallerRepeats}, func(f sinksdk.Factory) bool {
		return f.AdaptiveBatches && !f.StableBatches || f.Gaps || f.PerRecord != nil
	}},
	{clause{"gaps", takesGaps}, func(f sinksdk.Factory) bool { return f.Gaps }},
	{clause{"mark before rejection", readsMarkFirst}, func(f sinksdk.Factory) bool { return f.Gaps }},
	{clause{"several poison records", namesOnlyPoison}, func(f sinksdk.Factory) bool {
		return f.AdaptiveBatches || f.ConcurrentWrites || f.Gaps || f.PerRecord != nil
	}},
}

func takesConcurrentWrites(tr *trial) {
	if !tr.Factory.StableBatches {
		tr.t.Fatal("ConcurrentWrites needs StableBatches")
	}
	const instances, size = 4, 5
	records := tr.Payloads.numbered(0, 3*instances*size)
	batches := slices.Collect(slices.Chunk(records, size))
	all := []*trial{tr}
	for len(all) < instances {
		other := *tr
		other.start()
		defer func() { other.sink.closeIfOpen() }()
		all = append(all, &other)
	}
	for i, one := range slices.Backward(all) {
		one.deliver(batches[i])
	}
	if err := tr.holdsInAnyOrder(records[:instances*size], false); err != nil {
		tr.t.Fatalf("after batches that came last first: %v", err)
	}
	deliverAtOnce(all, batches[instances:])
	if err := tr.holdsInAnyOrder(records, false); err != nil {
		tr.t.Fatalf("after writes that ran at once: %v", err)
	}
	// Only the instance whose write failed is closed, and any other may get its batch.
	tr.closeThen(func() { deliverAtOnce(all[1:], batches) })
	if err := tr.holdsInAnyOrder(records, !tr.Deduplicates); err != nil {
		tr.t.Fatalf("after other instances repeated the batches: %v", err)
	}
}

// deliverAtOnce deals the batches out among the instances.
func deliverAtOnce(instances []*trial, batches [][]sinksdk.Record) {
	failures := make([]error, len(instances))
	var writing sync.WaitGroup
	for i, one := range instances {
		writing.Go(func() {
			for n := i; n < len(batches) && failures[i] == nil; n += len(instances) {
				failures[i] = one.tryDeliver(batches[n])
			}
		})
	}
	writing.Wait()
	instances[0].must(errors.Join(failures...))
}

func (tr *trial) holdsInAnyOrder(want []sinksdk.Record, mayRepeat bool) error {
	stored := slices.Sorted(slices.Values(tr.stored()))
	if mayRepeat {
		stored = slices.Compact(stored)
	}
	return compare(stored, slices.SortedFunc(slices.Values(want), func(a, b sinksdk.Record) int { return bytes.Compare(a.Payload, b.Payload) }))
}

// takesSmallerRepeats follows a batch whose reply was lost, and then one that timed
// out, with its parts.
func takesSmallerRepeats(tr *trial) {
	if f := tr.Factory; f.StableBatches && (f.PerRecord == nil || !f.PerRecord(tr.spec.Config)) {
		tr.t.Skip("with these settings a batch comes again whole")
	}
	records := tr.Payloads.numbered(0, 40)
	tr.deliver(records[:16])
	tr.reopen()
	for _, part := range [][]sinksdk.Record{records[:8], records[8:9], records[9:20]} {
		tr.deliver(part)
	}
	if err := tr.holdsAfterRepeats(records[:20]); err != nil {
		tr.t.Fatalf("after a stored batch came again in parts: %v", err)
	}
	if tr.destination.Stall == nil {
		return
	}
	ctx, cancel := context.WithTimeout(tr.t.Context(), 100*time.Millisecond)
	defer cancel()
	resume := tr.destination.Stall()
	err := tr.write(ctx, tr.within(records[20:36]))
	resume()
	tr.reopenAfter(err)
	for part := range slices.Chunk(records[20+sinksdk.Classify(err).Accepted:], 7) {
		tr.deliver(part)
	}
	if err := tr.holdsAfterRepeats(records); err != nil {
		tr.t.Fatalf("after a batch that timed out came again in parts: %v", err)
	}
}

// takesGaps catches a sink that finds a record's place, or its mark, by counting.
func takesGaps(tr *trial) {
	if tr.Factory.StableBatches {
		tr.t.Fatal("StableBatches rules out Gaps")
	}
	records := without(tr.Payloads.numbered(0, 20), 1, 2, 3, 6, 9, 10, 15)
	for _, end := range []int{4, 7, len(records)} {
		tr.deliver(records[:end])
		tr.must(tr.holdsAfterRepeats(records[:end]))
		tr.restart()
	}
}

// readsMarkFirst stands in for a stored record that the destination would no longer
// take. Were it rejected, it would be both a row and a dead letter.
func readsMarkFirst(tr *trial) {
	records := tr.poisoned(7, 2)
	tr.deliver(without(records[:5], 2))
	tr.restart()
	if err := tr.tryDeliver(records); err != nil {
		tr.t.Fatalf("a record below the mark must be skipped, not judged: %v", err)
	}
	tr.must(tr.holdsAfterRepeats(without(records, 2)))
}

// namesOnlyPoison checks that indexes count in Batch.Records, whatever the batch
// leaves out or the sink skips.
func namesOnlyPoison(tr *trial) {
	records, before := tr.poisoned(12, 5, 6, 10), 0
	if tr.Factory.Gaps {
		records, before = without(records, 3, 8), 2
		tr.deliver(records[:before])
	}
	batch := tr.within(records)
	isPoison := func(record sinksdk.Record) bool { return bytes.Equal(record.Payload, tr.Poison) }
	first := slices.IndexFunc(batch, isPoison)
	if first < 0 {
		tr.t.Skip("the sink's batches are too small")
	}
	err := tr.write(tr.t.Context(), batch)
	outcome := sinksdk.Classify(err)
	if !outcome.Rejected && !outcome.TooLarge || outcome.Accepted > first {
		tr.t.Fatalf("the poison records were not rejected: %v", err)
	}
	for _, index := range outcome.Indexes {
		if index < 0 || index >= len(batch) || !isPoison(batch[index]) {
			tr.t.Fatalf("the sink rejected indexes %v, and %d is not a poison record", outcome.Indexes, index)
		}
		if outcome.Reasons != nil && outcome.Reasons[index] == nil {
			tr.t.Fatalf("RejectEach has no reason for index %d", index)
		}
	}
	if err := tr.holdsAfterRepeats(records[:max(before, outcome.Accepted)]); err != nil {
		tr.t.Fatalf("a rejected batch must store only what Partial reports: %v", err)
	}
	if tr.Factory.Gaps {
		good := slices.DeleteFunc(records, isPoison)
		tr.deliver(good)
		tr.must(tr.holdsAfterRepeats(good))
	}
}

// without returns a copy that lacks the records at those indexes, which ascend.
func without(records []sinksdk.Record, indexes ...int) []sinksdk.Record {
	records = slices.Clone(records)
	for _, index := range slices.Backward(indexes) {
		records = slices.Delete(records, index, index+1)
	}
	return records
}
