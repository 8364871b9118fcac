package ack

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// witness notes all that the stage does, in order.
type witness struct {
	t       *testing.T
	stage   *Stage
	in      chan stages.Ready
	batches uint64
	turns   map[stages.Producer]uint64
	events  []string
}

func withWitness(t *testing.T, test func(*witness)) {
	synctest.Test(t, func(t *testing.T) {
		w := &witness{t: t, in: make(chan stages.Ready), turns: map[stages.Producer]uint64{}}
		defer close(w.in)
		w.stage = New(Options{
			In: w.in, Metrics: NewMetrics(prometheus.NewRegistry()), Trace: func(*stages.Batch, stages.Tier, stages.Span) {},
			Return: func(batch *stages.Batch, _, done bool) {
				if done {
					w.events = append(w.events, fmt.Sprint("done ", batch.Number))
				}
			},
		})
		go w.stage.Run()
		test(w)
	})
}

type producer struct {
	*witness
	name string
}

func (p producer) Answer(_ *stages.Request, reply stages.Reply) {
	outcome := fmt.Sprint("ack ", reply.First.Seq())
	if reply.MaybeStored {
		outcome = "nack, maybe stored"
	} else if reply.Refusal != nil {
		outcome = "nack"
	}
	p.events = append(p.events, p.name+" "+outcome)
}

func (p producer) Flush() { p.events = append(p.events, p.name+" flush") }

// pusher returns requests of one record from a new producer.
func (w *witness) pusher(name string) (durable, buffered stages.Request) {
	durable = stages.Request{From: producer{w, name}, Count: 1}
	buffered = durable
	buffered.Tier = stages.Buffered
	return durable, buffered
}

// written returns batch n, whose records are numbered from 10n.
func (w *witness) written(requests ...stages.Request) *stages.Batch {
	w.batches++
	batch := &stages.Batch{Number: w.batches, Block: []byte("block"), First: sinksdk.Run{}.ID(10 * w.batches)}
	for _, request := range requests {
		batch.Records.Add([]byte("record"))
		request.Turn = w.turns[request.From]
		w.turns[request.From]++
		batch.Add(request, 0)
	}
	return batch
}

func (w *witness) expect(ready stages.Ready, want string) {
	w.t.Helper()
	w.in <- ready
	synctest.Wait()
	if got := strings.Join(w.events, "; "); got != want {
		w.t.Errorf("got %q, want %q", got, want)
	}
	w.events = nil
}

func TestRepliesWaitTheirTurnAndLeaveInOneFlush(t *testing.T) {
	withWitness(t, func(w *witness) {
		aDurable, aBuffered := w.pusher("a")
		_, bBuffered := w.pusher("b")
		first, second := w.written(aDurable), w.written(aBuffered, bBuffered, aBuffered)
		w.expect(stages.Ready{Batch: second}, "b ack 21; b flush")
		w.expect(stages.Ready{Batch: first, Synced: true}, "a ack 10; a ack 20; a ack 22; a flush; done 1; done 2")
	})
}

func TestMixedBatchIsKeptUntilItsSyncDecides(t *testing.T) {
	for want, failure := range map[string]error{"a ack 10": nil, "a nack, maybe stored": errors.New("EIO")} {
		withWitness(t, func(w *witness) {
			aDurable, _ := w.pusher("a")
			_, bBuffered := w.pusher("b")
			batch := w.written(aDurable, bBuffered)
			w.expect(stages.Ready{Batch: batch}, "b ack 11; b flush")
			batch.SyncError = failure
			w.expect(stages.Ready{Batch: batch, Synced: true}, want+"; a flush; done 1")
		})
	}
}

func TestRefusalSaysWhetherTheRecordsMayHaveReachedTheDisk(t *testing.T) {
	withWitness(t, func(w *witness) {
		durable, _ := w.pusher("a")
		unadmitted, atCap, failed := w.written(durable), w.written(durable), w.written(durable)
		unadmitted.Block, unadmitted.Refusal, atCap.Refusal, failed.Refusal = nil, errors.New("EIO"), wab.ErrAtCap, errors.New("EIO")
		w.expect(stages.Ready{Batch: unadmitted}, "a nack; a flush; done 1")
		w.expect(stages.Ready{Batch: atCap}, "a nack; a flush; done 2")
		w.expect(stages.Ready{Batch: failed}, "a nack, maybe stored; a flush; done 3")
	})
}

func TestProducerIsForgottenAfterItsLastRequest(t *testing.T) {
	withWitness(t, func(w *witness) {
		durable, last := w.pusher("a")
		last.Last = true
		first, second := w.written(durable), w.written(last)
		w.expect(stages.Ready{Batch: second}, "")
		w.expect(stages.Ready{Batch: first, Synced: true}, "a ack 10; a ack 20; a flush; done 1; done 2")
		if len(w.stage.producers) > 0 {
			t.Errorf("it still knows of %v", w.stage.producers)
		}
	})
}
