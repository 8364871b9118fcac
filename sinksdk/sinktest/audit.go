package sinktest

import (
	"fmt"
	"slices"

	"github.com/penstock-buffer/penstock/sinksdk"
)

func (tr *trial) stored() []string {
	payloads, err := tr.destination.Read()
	if err != nil {
		tr.t.Fatalf("Destination.Read: %v", err)
	}
	stored := make([]string, len(payloads))
	for i, payload := range payloads {
		stored[i] = tr.Payloads.canonical(payload)
	}
	return stored
}

// holds checks that the destination has exactly these records, in order.
func (tr *trial) holds(want []sinksdk.Record) error { return compare(tr.stored(), want) }

// holdsAfterRepeats is holds, but allows duplicates where the sink does.
func (tr *trial) holdsAfterRepeats(want []sinksdk.Record) error {
	stored := tr.stored()
	if !tr.Deduplicates {
		seen := map[string]bool{}
		stored = slices.DeleteFunc(stored, func(payload string) bool {
			repeated := seen[payload]
			seen[payload] = true
			return repeated
		})
	}
	return compare(stored, want)
}

func compare(stored []string, want []sinksdk.Record) error {
	for i := range min(len(stored), len(want)) {
		if stored[i] != string(want[i].Payload) {
			return fmt.Errorf("stored record %d of %d is %.80q (%d bytes); want %.80q (%d bytes)",
				i+1, len(stored), stored[i], len(stored[i]), want[i].Payload, len(want[i].Payload))
		}
	}
	if len(stored) != len(want) {
		return fmt.Errorf("the destination holds %d records; want %d", len(stored), len(want))
	}
	return nil
}
