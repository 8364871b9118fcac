package wiring_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// scriptedSink keeps the records that it gets while it is not down.
type scriptedSink struct {
	down atomic.Bool

	mu      sync.Mutex
	records []sinksdk.Record
}

func (s *scriptedSink) factory() sinksdk.Factory {
	return sinksdk.Factory{Scheme: "scripted", New: func(sinksdk.Config) (sinksdk.Sink, error) { return s, nil }}
}

func (*scriptedSink) Open(context.Context) error { return nil }

func (*scriptedSink) Close() error { return nil }

func (s *scriptedSink) Write(_ context.Context, batch sinksdk.Batch) error {
	if s.down.Load() {
		return sinksdk.RetryAfter(time.Second, nil)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range batch.Records {
		record.Payload = bytes.Clone(record.Payload)
		s.records = append(s.records, record)
	}
	return nil
}

func (s *scriptedSink) kept() []sinksdk.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

func (s *scriptedSink) payloads() (payloads []string) {
	for _, record := range s.kept() {
		payloads = append(payloads, string(record.Payload))
	}
	return payloads
}
