package sinktest

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

var errPoison = errors.New(poison)

func withGaps(write writeFunc) Subject {
	s := subject(write)
	s.Factory.Gaps, s.Factory.AdaptiveBatches = true, true
	return s
}

func (m *memory) unseen(records []sinksdk.Record) []sinksdk.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r sinksdk.Record) bool { return r.ID.Seq() <= m.marks[r.ID.Run()] })
}

// rejectsEach reads its mark first, and has blame fill in the reason for each poison
// record, given the batch and the record's index.
func rejectsEach(blame func(m *memory, reasons map[int]error, records []sinksdk.Record, index int)) writeFunc {
	return func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		unseen, reasons := m.unseen(records), map[int]error{}
		for i := len(records) - len(unseen); i < len(records); i++ {
			if isPoison(records[i]) {
				blame(m, reasons, records, i)
			}
		}
		if len(reasons) > 0 {
			return sinksdk.RejectEach(reasons)
		}
		return m.write(ctx, unseen)
	}
}

var rightWithGaps = rejectsEach(func(_ *memory, reasons map[int]error, _ []sinksdk.Record, i int) { reasons[i] = errPoison })

// bucket is a destination with keys, and the faults that its sinks have.
type bucket struct {
	perRecord                                             bool
	keepsMark, sharesBuffer, sharesClient, keysByInstance bool
	*objects
}

type objects struct {
	mu     sync.Mutex
	rows   [][]byte
	keys   map[string]bool
	mark   uint64
	buffer []sinksdk.Record
	closed bool
}

type bucketSink struct {
	bucket
	name   string
	buffer []sinksdk.Record
}

func (*bucketSink) Open(context.Context) error { return nil }

func (s *bucketSink) Close() error {
	s.closed = s.sharesClient
	return nil
}

func (s *bucketSink) Write(_ context.Context, batch sinksdk.Batch) error {
	if at := slices.IndexFunc(batch.Records, isPoison); at >= 0 {
		return sinksdk.Reject(errPoison, at)
	}
	buffer := &s.buffer
	if s.sharesBuffer {
		buffer = &s.objects.buffer
	}
	s.mu.Lock()
	*buffer = nil
	for _, record := range batch.Records {
		*buffer = append(*buffer, sinksdk.Record{ID: record.ID, Payload: bytes.Clone(record.Payload)})
	}
	s.mu.Unlock()
	time.Sleep(time.Millisecond) // the request is on its way
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return os.ErrClosed
	}
	for i, record := range *buffer {
		key := s.name + batch.Key() + batch.Records[i].ID.String()
		if s.perRecord {
			key = record.ID.String()
		}
		if !s.keys[key] && (!s.keepsMark || record.ID.Seq() > s.mark) {
			s.rows, s.keys[key], s.mark = append(s.rows, record.Payload), true, record.ID.Seq()
		}
	}
	return nil
}

func (b bucket) subject() Subject {
	name := ""
	return Subject{
		Factory: sinksdk.Factory{Scheme: "bucket", StableBatches: true, ConcurrentWrites: true, New: func(sinksdk.Config) (sinksdk.Sink, error) {
			if b.keysByInstance {
				name += "next "
			}
			return &bucketSink{bucket: b, name: name}, nil
		}},
		NewDestination: func(*testing.T) Destination {
			b.objects = &objects{keys: map[string]bool{}}
			return Destination{URL: "bucket:", Read: func() ([][]byte, error) { return b.rows, nil }}
		},
		Deduplicates: true, Poison: []byte(poison),
	}
}

func changed(s Subject, change func(*sinksdk.Factory)) Subject {
	change(&s.Factory)
	return s
}

func claimsPerRecord(f *sinksdk.Factory) { f.PerRecord = func(sinksdk.Config) bool { return true } }

func TestCorrectSinksPassWithTheirOptIns(t *testing.T) {
	for name, s := range map[string]Subject{
		"gaps":                 withGaps(rightWithGaps),
		"gaps in tiny batches": changed(withGaps(rightWithGaps), func(f *sinksdk.Factory) { f.Defaults.Records = 2 }),
		"adaptive":             changed(subject((*memory).write), func(f *sinksdk.Factory) { f.AdaptiveBatches = true }),
		"in flight":            bucket{}.subject(),
		"per record":           changed(bucket{perRecord: true}.subject(), claimsPerRecord),
		"not per record":       changed(bucket{}.subject(), func(f *sinksdk.Factory) { f.PerRecord = func(sinksdk.Config) bool { return false } }),
	} {
		t.Run(name, func(t *testing.T) { Run(t, s) })
	}
}

func TestAFactoryThatOptsInToNothingGetsNoFurtherClause(t *testing.T) {
	for _, factory := range []sinksdk.Factory{{}, {StableBatches: true}} {
		if got := len(clausesFor(factory)); got != len(clauses) {
			t.Errorf("%+v gets %d clauses; want %d", factory, got, len(clauses))
		}
	}
}

var wrongOptIns = []struct {
	fault, clause, complaint string
	subject                  Subject
}{
	{"has no stable batches", "writes in flight", "needs StableBatches", changed(bucket{}.subject(), func(f *sinksdk.Factory) { f.StableBatches = false })},
	{"keeps a mark", "writes in flight", "last first", bucket{keepsMark: true}.subject()},
	{"shares a buffer", "writes in flight", "ran at once", bucket{sharesBuffer: true}.subject()},
	{"closes the others' client", "writes in flight", "closed", bucket{sharesClient: true}.subject()},
	{"has keys for each instance", "writes in flight", "other instances repeated", bucket{keysByInstance: true}.subject()},
	{"keys each record by its batch", "smaller batch", "stored batch came again", changed(bucket{}.subject(), claimsPerRecord)},
	{"takes a time-out for stored", "smaller batch", "timed out came again", withGaps(after(func(m *memory, records []sinksdk.Record, err error) error {
		last := records[len(records)-1].ID
		m.marks[last.Run()] = max(m.marks[last.Run()], last.Seq())
		return err
	}))},
	{"has stable batches", "gaps", "rules out", changed(withGaps(rightWithGaps), func(f *sinksdk.Factory) { f.StableBatches = true })},
	{"counts up to its mark", "gaps", "stored record 5", withGaps(after(func(m *memory, records []sinksdk.Record, err error) error {
		m.marks[records[0].ID.Run()] = records[0].ID.Seq() + uint64(len(records)) - 1
		return err
	}))},
	{"skips by counting", "gaps", "holds 4 records", withGaps(func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		first := records[0].ID
		return m.write(ctx, records[min(len(records), int(m.marks[first.Run()]+1-first.Seq())):])
	})},
	{"judges before it skips", "mark before rejection", "below the mark", withGaps((*memory).write)},
	{"counts indexes from its mark", "several poison records", "2 is not a poison record", withGaps(rejectsEach(func(m *memory, reasons map[int]error, records []sinksdk.Record, i int) {
		reasons[i-len(records)+len(m.unseen(records))] = errPoison
	}))},
	{"takes indexes from IDs", "several poison records", "6 is not a poison record", withGaps(rejectsEach(func(_ *memory, reasons map[int]error, records []sinksdk.Record, i int) {
		reasons[int(records[i].ID.Seq()-records[0].ID.Seq())] = errPoison
	}))},
	{"gives no reason", "several poison records", "no reason", withGaps(rejectsEach(func(_ *memory, reasons map[int]error, _ []sinksdk.Record, i int) { reasons[i] = nil }))},
	{"swallows poison", "several poison records", "not rejected", withGaps(replaceError(nil))},
	{"stores the good ones at once", "several poison records", "only what Partial reports", withGaps(func(m *memory, ctx context.Context, records []sinksdk.Record) error {
		return errors.Join(rightWithGaps(m, ctx, records), m.write(ctx, slices.DeleteFunc(slices.Clone(records), isPoison)))
	})},
}

func TestEachOptInClauseFailsAWrongSink(t *testing.T) {
	tried := map[string]bool{}
	for _, wrong := range wrongOptIns {
		applied := clausesFor(wrong.subject.Factory)
		at := slices.IndexFunc(applied, func(c clause) bool { return c.name == wrong.clause })
		if at < 0 {
			t.Fatalf("a sink that %s does not get the clause %q", wrong.fault, wrong.clause)
		}
		tried[wrong.clause] = true
		t.Run(wrong.fault, func(t *testing.T) { wantComplaint(t, wrong.subject, applied[at], wrong.complaint) })
	}
	if len(tried) != len(optInClauses) {
		t.Errorf("wrong sinks try only %v", tried)
	}
}
