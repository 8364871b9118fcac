package sinktest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// grace is how long a Write may outlive its context. It only tells a hang from
// a slow machine.
const grace = 20 * time.Second

// errBreach marks a fault that the trial itself saw, as against an error that
// the sink returned.
var errBreach = errors.New("the contract is broken")

// trial drives one sink and one destination the way that a server would. Its
// first complaint ends the test.
type trial struct {
	Subject
	t           testing.TB
	destination Destination
	spec        sinksdk.Spec
	sink        *trackedSink
}

func (s Subject) try(t testing.TB, destination Destination, check func(*trial)) {
	tr := &trial{Subject: s, t: t, destination: destination, spec: parse(t, s.Factory, destination.URL)}
	tr.start()
	defer func() { tr.sink.closeIfOpen() }()
	check(tr)
}

func (tr *trial) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

func (tr *trial) start() {
	sink, err := tr.Factory.New(tr.spec.Config)
	if err != nil {
		tr.t.Fatalf("Factory.New: %v", err)
	}
	tr.sink = &trackedSink{Sink: sink}
	tr.open()
}

func (tr *trial) open() {
	ctx, cancel := context.WithTimeout(tr.t.Context(), tr.spec.Limits.Timeout)
	defer cancel()
	if err := tr.sink.Open(ctx); err != nil {
		tr.t.Fatalf("Sink.Open: %v", err)
	}
}

func (tr *trial) reopen() { tr.closeThen(tr.open) }

// restart replaces the sink with a new one that has the same StateDir.
func (tr *trial) restart() { tr.closeThen(tr.start) }

func (tr *trial) closeThen(next func()) {
	if err := tr.sink.Close(); err != nil {
		tr.t.Fatalf("Sink.Close: %v", err)
	}
	next()
}

// write calls Write once, on a copy of the records that it then overwrites, as
// a server reuses a batch's memory.
func (tr *trial) write(ctx context.Context, records []sinksdk.Record) error {
	ctx, cancel := context.WithTimeout(ctx, tr.spec.Limits.Timeout)
	defer cancel()
	lent := slices.Clone(records)
	for i := range lent {
		// Spare capacity shows an append, which would overwrite the next record.
		lent[i].Payload = append(slices.Clone(lent[i].Payload), 0)[:len(lent[i].Payload)]
	}
	returned := make(chan error, 1)
	go func(sink sinksdk.Sink) { returned <- sink.Write(ctx, sinksdk.Batch{Records: lent}) }(tr.sink.Sink)
	var err error
	select {
	case err = <-returned:
	case <-ctx.Done():
		select {
		case err = <-returned:
		case <-time.After(grace):
			tr.sink.open = false // Close must not run beside Write
			return fmt.Errorf("%w: Write still runs %s after its context ended", errBreach, grace)
		}
	}
	for i, record := range records {
		payload := lent[i].Payload
		if lent[i].ID != record.ID || !bytes.Equal(payload, record.Payload) || !endsUntouched(payload) {
			return fmt.Errorf("%w: Write changed record %d of its batch, or appended to its payload", errBreach, i)
		}
		clear(payload)
	}
	clear(lent)
	if outcome := sinksdk.Classify(err); outcome.Accepted < 0 || outcome.Accepted > len(records) {
		return fmt.Errorf("%w: Write accepted %d records of %d", errBreach, outcome.Accepted, len(records))
	}
	return err
}

// deliver writes good records, in batches within the sink's limits.
func (tr *trial) deliver(records []sinksdk.Record) { tr.must(tr.tryDeliver(records)) }

func (tr *trial) tryDeliver(records []sinksdk.Record) error {
	for len(records) > 0 {
		batch := tr.within(records)
		if err := tr.write(tr.t.Context(), batch); err != nil {
			return fmt.Errorf("writing %d good records: %w", len(batch), err)
		}
		records = records[len(batch):]
	}
	return nil
}

// within returns as many of the records as one batch may hold.
func (tr *trial) within(records []sinksdk.Record) []sinksdk.Record {
	size := 0
	for i, record := range records {
		if size += len(record.Payload); i > 0 && (i == tr.spec.Limits.Records || size > tr.spec.Limits.Bytes) {
			return records[:i]
		}
	}
	return records
}

func endsUntouched(payload []byte) bool {
	spare := payload[len(payload):cap(payload)]
	return len(spare) > 0 && spare[0] == 0
}
