// Package sinktest checks a sink against the contract of package sinksdk.
//
// Run is the whole check. Config, Open and Batch serve a sink's own tests.
package sinktest

import (
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// Subject is a sink under test, and what it promises.
type Subject struct {
	Factory sinksdk.Factory
	// NewDestination returns an empty destination. Each clause asks for one.
	NewDestination func(*testing.T) Destination
	// Deduplicates promises that a record written again is not stored again.
	// If the factory has StableBatches, only whole batches are repeated;
	// otherwise so are ranges that overlap.
	Deduplicates bool
	// Payloads is what the destination can hold.
	Payloads Payloads
	// Poison is a payload that the sink must reject, if there is one.
	Poison []byte
}

// Destination is one place to deliver to.
type Destination struct {
	// URL is the sink URL, options included.
	URL string
	// Read returns every payload stored, duplicates too, with those of a run
	// in the order of their arrival.
	Read func() ([][]byte, error)
	// Stall, if set, stops the destination from answering until resume is
	// called. It lets Run check that a blocked Write obeys its context.
	Stall func() (resume func())
}

// Run puts a sink through the contract, with one subtest a clause. Each of the
// factory's opt-ins adds clauses.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	if subject.Factory.New == nil || subject.NewDestination == nil {
		t.Fatal("a Subject needs a Factory and NewDestination")
	}
	for _, clause := range clausesFor(subject.Factory) {
		t.Run(clause.name, func(t *testing.T) { subject.try(t, subject.NewDestination(t), clause.check) })
	}
}
