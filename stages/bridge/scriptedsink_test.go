package bridge

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// scriptedSink notes every call, and keeps the records that its script accepts.
// The fields above mu are set before the bridge starts.
type scriptedSink struct {
	// onOpen and onWrite get the number of the call, from 1. Nil succeeds.
	onOpen  func(call int) error
	onWrite func(ctx context.Context, call int, payloads []string) error

	mu      sync.Mutex
	opens   int
	calls   []string
	writes  []sinkWrite
	records []sinksdk.Record
}

type sinkWrite struct {
	at  time.Time
	key string
}

func (s *scriptedSink) Open(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, "open")
	if s.opens++; s.onOpen != nil {
		return s.onOpen(s.opens)
	}
	return nil
}

func (s *scriptedSink) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, "close")
	return nil
}

func (s *scriptedSink) Write(ctx context.Context, batch sinksdk.Batch) (err error) {
	payloads := payloadsOf(batch.Records)
	s.mu.Lock()
	s.calls, s.writes = append(s.calls, strings.Join(payloads, "")), append(s.writes, sinkWrite{time.Now(), batch.Key()})
	call := len(s.writes)
	s.mu.Unlock()

	accepted := len(payloads)
	if s.onWrite != nil {
		if err = s.onWrite(ctx, call, payloads); err != nil {
			accepted = sinksdk.Classify(err).Accepted
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < accepted && accepted <= len(payloads); i++ {
		record := batch.Records[i]
		record.Payload = bytes.Clone(record.Payload)
		s.records = append(s.records, record)
	}
	return err
}

func payloadsOf(records []sinksdk.Record) (payloads []string) {
	for _, record := range records {
		payloads = append(payloads, string(record.Payload))
	}
	return payloads
}

// answer has the first writes return these errors, and the others succeed.
func (s *scriptedSink) answer(errs ...error) {
	s.onWrite = func(_ context.Context, call int, _ []string) error {
		if call > len(errs) {
			return nil
		}
		return errs[call-1]
	}
}

func (s *scriptedSink) kept() []sinksdk.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

func (s *scriptedSink) payloads() []string { return payloadsOf(s.kept()) }

// history has a word for each call: open, close, or a write's payloads joined.
func (s *scriptedSink) history() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.calls, " ")
}

func (s *scriptedSink) attempts() []sinkWrite {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.writes)
}
