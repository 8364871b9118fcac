package sinktest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

const poison = "poison"

// memory is a correct sink and its destination. Each wrong sink replaces one
// of its methods.
type memory struct {
	rows    [][]byte
	marks   map[sinksdk.Run]uint64
	stalled bool
	opens   int
	openCtx context.Context
}

type writeFunc func(*memory, context.Context, []sinksdk.Record) error

func (m *memory) write(ctx context.Context, records []sinksdk.Record) error {
	if m.stalled {
		<-ctx.Done()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if at := slices.IndexFunc(records, isPoison); at >= 0 {
		return sinksdk.Reject(errors.New("poison"), at)
	}
	for _, record := range records {
		if record.ID.Seq() > m.marks[record.ID.Run()] {
			m.rows = append(m.rows, bytes.Clone(record.Payload))
			m.marks[record.ID.Run()] = record.ID.Seq()
		}
	}
	return nil
}

func isPoison(record sinksdk.Record) bool { return string(record.Payload) == poison }

type memorySink struct {
	*memory
	write writeFunc
}

func (s memorySink) Open(ctx context.Context) error {
	s.opens++
	s.openCtx = ctx
	return nil
}

func (s memorySink) Write(ctx context.Context, batch sinksdk.Batch) error {
	return s.write(s.memory, ctx, batch.Records)
}

func (memorySink) Close() error { return nil }

func subject(write writeFunc) Subject {
	var current *memory
	return Subject{
		Factory: sinksdk.Factory{Scheme: "memory", New: func(sinksdk.Config) (sinksdk.Sink, error) {
			return memorySink{current, write}, nil
		}},
		NewDestination: func(*testing.T) Destination {
			m := &memory{marks: map[sinksdk.Run]uint64{}}
			current = m
			return Destination{
				URL:  "memory:",
				Read: func() ([][]byte, error) { return m.rows, nil },
				Stall: func() func() {
					m.stalled = true
					return func() { m.stalled = false }
				},
			}
		},
		Deduplicates: true,
		Poison:       []byte(poison),
	}
}

// after builds a sink that does the right thing, then spoils the result.
func after(spoil func(m *memory, records []sinksdk.Record, err error) error) writeFunc {
	return func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		return spoil(m, records, m.write(ctx, records))
	}
}

func editRows(edit func([]byte) []byte) writeFunc {
	return after(func(m *memory, _ []sinksdk.Record, err error) error {
		for i, row := range m.rows {
			m.rows[i] = edit(row)
		}
		return err
	})
}

func replaceError(replacement error) writeFunc {
	return after(func(_ *memory, _ []sinksdk.Record, err error) error {
		if err != nil {
			return replacement
		}
		return nil
	})
}

var forgetsMarks = after(func(m *memory, _ []sinksdk.Record, err error) error {
	clear(m.marks)
	return err
})

func (m *memory) storeUpToPoison(ctx context.Context, records []sinksdk.Record) (int, error) {
	at := slices.IndexFunc(records, isPoison)
	if at < 0 {
		return 0, m.write(ctx, records)
	}
	return at, errors.Join(m.write(ctx, records[:at]), sinksdk.Reject(errors.New("poison"), at))
}

func TestCorrectSinksPass(t *testing.T) {
	for name, change := range map[string]func(*Subject){
		"any bytes":      func(*Subject) {},
		"lines":          func(s *Subject) { s.Payloads = Lines },
		"text":           func(s *Subject) { s.Payloads = Text },
		"stable batches": func(s *Subject) { s.Factory.StableBatches = true },
		"tiny batches":   func(s *Subject) { s.Factory.Defaults.Records = 1 },
		"bisected":       func(s *Subject) { *s = subject(rejectsWithoutIndex) },
		"at least once": func(s *Subject) {
			*s = subject(forgetsMarks)
			s.Deduplicates = false
		},
		"respelled JSON": func(s *Subject) {
			*s = subject(editRows(func(row []byte) []byte { return bytes.Replace(row, []byte(`,"text"`), []byte(`, "text"`), 1) }))
			s.Payloads = JSON
		},
		"partial": func(s *Subject) {
			*s = subject(func(m *memory, ctx context.Context, records []sinksdk.Record) error {
				if stored, err := m.storeUpToPoison(ctx, records); err != nil {
					return sinksdk.Partial(stored, err)
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			correct := subject((*memory).write)
			change(&correct)
			Run(t, correct)
		})
	}
}

var rejectsWithoutIndex = after(func(_ *memory, _ []sinksdk.Record, err error) error {
	if sinksdk.Classify(err).Rejected {
		return sinksdk.Reject(err)
	}
	return err
})

var wrongSinks = []struct {
	fault, clause, complaint string
	write                    writeFunc
}{
	{"reorders", "order", "stored record 3", after(func(m *memory, _ []sinksdk.Record, err error) error {
		slices.SortFunc(m.rows, bytes.Compare)
		return err
	})},
	{"returns before storing", "order", "holds 0 records", func(*memory, context.Context, []sinksdk.Record) error { return nil }},
	{"keeps the batch", "order", `"\x00`, func(m *memory, _ context.Context, records []sinksdk.Record) error {
		m.rows = append(m.rows, records[0].Payload)
		return nil
	}},
	{"changes the batch", "order", "changed record 0", after(func(_ *memory, records []sinksdk.Record, err error) error {
		records[0].Payload[0]++
		return err
	})},
	{"appends to a payload", "order", "appended", after(func(m *memory, records []sinksdk.Record, err error) error {
		m.rows[0] = append(records[0].Payload, '\n')
		return err
	})},
	{"keeps the context of Open", "order", "context canceled", func(m *memory, _ context.Context, records []sinksdk.Record) error {
		return m.write(m.openCtx, records)
	}},
	{"trims", "exact bytes", `want " "`, editRows(bytes.TrimSpace)},
	{"mends UTF-8", "exact bytes", `caf\xe9`, editRows(func(row []byte) []byte { return bytes.ToValidUTF8(row, []byte("?")) })},
	{"cuts at 64 KiB", "exact bytes", "65535 bytes", editRows(func(row []byte) []byte { return row[:min(len(row), 65535)] })},
	{"deduplicates by content", "equal payloads", "holds 1 records", after(func(m *memory, _ []sinksdk.Record, err error) error {
		m.rows = slices.CompactFunc(m.rows, bytes.Equal)
		return err
	})},
	{"has one mark for all runs", "interleaved runs", "holds 6 records", func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		for _, mark := range m.marks {
			m.marks[records[0].ID.Run()] = max(mark, m.marks[records[0].ID.Run()])
		}
		return m.write(ctx, records)
	}},
	{"stores a repeat", "repeated batch", "holds 16 records", forgetsMarks},
	{"skips a batch that overlaps", "repeated batch", "holds 8 records", func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		if records[0].ID.Seq() <= m.marks[records[0].ID.Run()] {
			return nil
		}
		return m.write(ctx, records)
	}},
	{"swallows poison", "poison record", "was accepted", replaceError(nil)},
	{"retries poison", "poison record", "for ever", replaceError(errors.New("unmarked"))},
	{"blames a good record", "poison record", "indexes [0]", replaceError(sinksdk.Reject(nil, 0))},
	{"accepts more than it got", "poison record", "accepted 99", replaceError(sinksdk.Partial(99, nil))},
	{"stores part of a rejected batch", "poison record", "only what Partial reports", func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		_, err := m.storeUpToPoison(ctx, records)
		return err
	}},
	{"calls a cancelled Write stored", "cancellation", "holds 0 records", replaceError(nil)},
	{"rejects when cancelled", "cancellation", "blamed", replaceError(sinksdk.Reject(nil))},
	{"does not wait for the answer", "stalled destination", "answered nothing", replaceError(nil)},
	{"ignores its context", "stalled destination", "still runs", func(*memory, context.Context, []sinksdk.Record) error {
		time.Sleep(2 * grace)
		return nil
	}},
	{"works only once", "reopening", "closed", func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		if m.opens > 1 {
			return os.ErrClosed
		}
		return m.write(ctx, records)
	}},
}

// fatalRecorder ends its goroutine at a complaint, without failing the test.
type fatalRecorder struct {
	testing.TB
	complaint string
}

func (r *fatalRecorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.complaint = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func wantComplaint(t *testing.T, s Subject, c clause, complaint string) {
	synctest.Test(t, func(t *testing.T) {
		seen := &fatalRecorder{TB: t}
		var ended sync.WaitGroup
		ended.Go(func() { s.try(seen, s.NewDestination(t), c.check) })
		ended.Wait()
		if !strings.Contains(seen.complaint, complaint) {
			t.Errorf("got %q; want a complaint with %q", seen.complaint, complaint)
		}
		time.Sleep(2 * grace) // lets a hung Write end
	})
}

func TestEachClauseFailsAWrongSink(t *testing.T) {
	for _, clause := range clauses {
		tried := false
		for _, wrong := range wrongSinks {
			if wrong.clause != clause.name {
				continue
			}
			tried = true
			t.Run(wrong.fault, func(t *testing.T) { wantComplaint(t, subject(wrong.write), clause, wrong.complaint) })
		}
		if !tried {
			t.Errorf("no wrong sink tries the clause %q", clause.name)
		}
	}
}

func TestRunFailsTheCallingTest(t *testing.T) {
	const child = "SINKTEST_CHILD"
	if os.Getenv(child) != "" {
		Run(t, subject(forgetsMarks))
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1")
	output, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(output), "FAIL: "+t.Name()+"/repeated_batch") {
		t.Errorf("got %v:\n%s", err, output)
	}
}
