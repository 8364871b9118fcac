package ingest

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/socket"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages"
)

// newHub has a shard for each refusal, which the test may change.
func newHub(t *testing.T, refusals []error) *Hub {
	var sources []*Source
	for i := range refusals {
		sources = append(sources, NewSource(socket.NewPoller(), func() error { return refusals[i] }))
	}
	h := NewHub(sources...)
	t.Cleanup(h.Close)
	return h
}

// submit returns once the records wait for a queue, or were refused.
func submit(h *Hub, records ...string) <-chan stages.Reply {
	var encoded []byte
	for _, record := range records {
		encoded = block.AppendRecord(encoded, []byte(record))
	}
	reply := make(chan stages.Reply, 1)
	go func() { reply <- h.Submit(encoded, len(records), stages.Buffered) }()
	synctest.Wait()
	return reply
}

// fill stands in for the queue. It returns a batch, and its records joined.
func fill(h *Hub, limit int) (*stages.Batch, string) {
	batch := new(stages.Batch)
	h.Sources[0].Fill(batch, limit, 0)
	var records []string
	for rest := batch.Records.Body(); len(rest) > 0; {
		var record []byte
		record, rest = wire.CutRecord(rest)
		records = append(records, string(record))
	}
	synctest.Wait()
	return batch, strings.Join(records, " ")
}

func TestSubmissionStaysWholeAndWaitsForItsReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, []error{nil})
		reply := submit(h, "a", "b", "c")
		batch, records := fill(h, 1)
		if records != "a b c" || len(batch.Requests) != 1 || batch.ByTier[stages.Buffered] != 3 || len(reply) > 0 {
			t.Fatalf("the batch has %q in %+v; %d replies came early", records, batch.Requests, len(reply))
		}
		want := stages.Reply{First: sinksdk.Run{1}.ID(7)}
		batch.Requests[0].From.Answer(&batch.Requests[0], want)
		if got := <-reply; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestPickTakesTurnsAmongTheShardsThatTakePushes(t *testing.T) {
	full := errors.New("full")
	refusals := []error{nil, full, nil}
	h := newHub(t, refusals)
	picks := make([]int, len(refusals))
	for range 6 {
		picks[h.Pick()]++
	}
	if !slices.Equal(picks, []int{3, 0, 3}) || h.Readiness() != nil {
		t.Errorf("picks by shard: %v; readiness: %v", picks, h.Readiness())
	}
	refusals[0], refusals[2] = full, full
	if shard := h.Pick(); shard >= len(refusals) || !errors.Is(h.Readiness(), full) {
		t.Errorf("with every shard full: picked %d; readiness: %v", shard, h.Readiness())
	}
}

func TestStopRefusesOnlyWhatNoBatchHasTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, []error{nil})
		taken, waiting := submit(h, "taken"), submit(h, "waiting")
		batch, _ := fill(h, 1)
		h.Stop()
		late, last := submit(h, "late"), new(stages.Batch)
		if more := h.Sources[0].Fill(last, 1<<20, 0); more || len(last.Requests) > 0 || !errors.Is(h.Readiness(), ErrStopping) {
			t.Errorf("after the stop: more %v, %d requests, readiness %v", more, len(last.Requests), h.Readiness())
		}
		batch.Requests[0].From.Answer(&batch.Requests[0], stages.Reply{})
		got := []stages.Reply{<-taken, <-waiting, <-late}
		if want := []stages.Reply{{}, {Refusal: ErrStopping}, {Refusal: ErrStopping}}; !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestAbortTellsAWaitingSubmissionThatItMayBeStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, []error{nil})
		reply := submit(h, "a")
		batch, _ := fill(h, 1)
		h.Abort()
		if got := <-reply; got != (stages.Reply{Refusal: ErrStopping, MaybeStored: true}) {
			t.Errorf("got %+v", got)
		}
		batch.Requests[0].From.Answer(&batch.Requests[0], stages.Reply{}) // must not block the ack stage
	})
}

// floodingConn fills every batch that it is given with records of its name.
type floodingConn struct {
	name string
	link socket.Link
}

func (c floodingConn) Read(batch *stages.Batch, limit int) {
	for batch.Size() < limit {
		batch.Records.Add([]byte(c.name))
		batch.Add(stages.Request{Count: 1}, 0)
	}
	_, _ = c.link.Read(make([]byte, 1)) // the link has more, so it is reported again
}

func flood(t *testing.T, source *Source, name string) {
	near, far := net.Pipe()
	link, err := source.Poller.Adopt(far)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	go func() { _, _ = near.Write(make([]byte, 100)) }()
	if err := link.Watch(source.Register(floodingConn{name, link})); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
}

func TestConnectionsAndSubmissionsDoNotStarveEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, []error{nil})
		flood(t, h.Sources[0], "x")
		flood(t, h.Sources[0], "y")
		for _, record := range []string{"1", "2", "3"} {
			submit(h, record)
		}
		const twoRequests = 100 // bytes
		for _, want := range []string{"1 x", "2 y", "3 x", "y y"} {
			if _, got := fill(h, twoRequests); got != want {
				t.Fatalf("a batch has %q, want %q", got, want)
			}
		}
	})
}

func TestWaitingSubmissionsShareABatchUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t, []error{nil})
		for _, record := range []string{"1", "2", "3"} {
			submit(h, record)
		}
		const twoRequests = 100 // bytes
		for _, want := range []string{"1 2", "3"} {
			if _, got := fill(h, twoRequests); got != want {
				t.Fatalf("a batch has %q, want %q", got, want)
			}
		}
	})
}
