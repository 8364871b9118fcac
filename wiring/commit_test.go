package wiring_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/discard"
)

func TestDurableAckAndDeliveryWaitForTheSync(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		release := p.start().hangSyncs()
		producer := p.connect().send(pushFrame(durable, "a"))
		p.awaitRead(1)
		producer.wantSilence(moment)
		if got := p.sink.payloads(); len(got) > 0 {
			t.Errorf("the sink got %q before the sync", got)
		}
		release()
		producer.want(ackFrame)
		p.wantDelivered("a")
	})
}

func TestBufferedAckWaitsForTheWriteAndSurvivesAKill(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		process := p.disk.Boot()
		p.environment.FS = process
		p.start()
		synctest.Wait()
		p.disk.Inject(simdisk.Script(simdisk.Rule{Call: simdisk.Write, Fault: simdisk.Fault{Delay: time.Second}}))
		p.connect().send(pushFrame(buffered, "a")).wantSilence(time.Second - time.Millisecond).want(ackFrame)
		process.Kill()
		_ = p.stop() // a dead process cannot stop cleanly
		p.disk.Inject(nil)
		p.environment.FS = p.disk.Boot()
		p.start().wantDelivered("a")
	})
}

func TestBufferedPushIsAnsweredWhileASyncHangs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ producers, size int }{
		"behind one durable push":     {1, 10},
		"behind many small batches":   {40, 10},
		"behind several full batches": {20, 300 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			overBothLinks(t, func(_ *testing.T, p *pipeline) {
				p.settings.SegmentSize = 4 << 20
				release := p.start().hangSyncs()
				var waiting []*peer
				for i := range c.producers {
					waiting = append(waiting, p.connect().offer(pushFrame(durable, sized(fmt.Sprint(i), c.size))))
					time.Sleep(2 * time.Millisecond) // so that they do not all share a batch
				}
				prompt := p.connect()
				for _, record := range numbered("buffered", 20) {
					prompt.send(pushFrame(buffered, record), healthFrame).want(ackFrame, healthyFrame)
				}
				waiting[0].wantSilence(moment)
				release()
				for _, producer := range waiting {
					producer.want(ackFrame)
				}
			})
		})
	}
}

func TestReplyNeverPassesAnEarlierPushOfItsConnection(t *testing.T) {
	overBothLinks(t, func(_ *testing.T, p *pipeline) {
		release := p.start().hangSyncs()
		mixed := p.connect().send(pushFrame(buffered, "a"), batchFrame(durable, "b"), pushFrame(buffered, "c")).want(ackFrame)
		p.awaitRead(3)
		mixed.send(healthFrame, batchFrame(buffered, "d", "e"))
		p.awaitRead(5)
		p.connect().send(pushFrame(buffered, "f")).want(ackFrame)
		mixed.wantSilence(moment)
		release()
		mixed.want(batchAckFrame(1), ackFrame, healthyFrame, batchAckFrame(2))
		p.wantDelivered("a", "b", "c", "d", "e", "f")
	})
}

func TestBufferedRecordsSyncStartsWithin100ms(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		syncs := p.start().slowSyncs(0)
		producer := p.connect()
		// A lone record, and a trickle that must not keep putting the sync off.
		var acked []time.Time
		for _, gap := range append([]time.Duration{time.Second}, slices.Repeat([]time.Duration{7 * time.Millisecond}, 100)...) {
			producer.send(pushFrame(buffered, "a")).want(ackFrame)
			acked = append(acked, time.Now())
			time.Sleep(gap)
		}
		time.Sleep(time.Minute)
		began := syncs.began()
		for i, at := range acked {
			if next := slices.IndexFunc(began, at.Before); next < 0 || began[next].Sub(at) > 100*time.Millisecond {
				t.Fatalf("no sync began within 100 ms of ack %d", i)
			}
		}
		if len(began) > len(acked)/4 {
			t.Errorf("%d syncs for %d buffered records", len(began), len(acked))
		}
	})
}

func TestBufferedRecordsSyncStartsWhenTheRunningOneEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		syncs := p.start().slowSyncs(time.Second)
		p.connect().send(pushFrame(durable, "a"))
		synctest.Wait()
		p.connect().send(pushFrame(buffered, "b")).want(ackFrame)
		time.Sleep(time.Minute)
		if began := syncs.began(); len(began) != 2 || began[1].Sub(began[0]) != time.Second {
			t.Errorf("syncs began at %v, want the second as the first ends", began)
		}
	})
}

func TestPushesThatArriveDuringASyncShareTheNextTwo(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		syncs := p.start().slowSyncs(time.Second)
		var producers []*peer
		for _, record := range numbered("r", 100) {
			producers = append(producers, p.connect().send(pushFrame(durable, record)))
			time.Sleep(5 * time.Millisecond)
		}
		producers[0].want(ackFrame)
		// Its block was written during that sync, which therefore does not cover it.
		producers[1].wantSilence(time.Second - time.Millisecond)
		for _, producer := range producers[1:] {
			producer.want(ackFrame)
		}
		if began, blocks := len(syncs.began()), p.stream.Write.Snapshot().Writes; began > 3 || blocks > 5 {
			t.Errorf("100 pushes took %d syncs and %d blocks, want at most 3 and 5", began, blocks)
		}
	})
}

func TestPipelinedPushesShareOneBlockAndOneSync(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		syncs := p.start().slowSyncs(time.Millisecond)
		p.connect().send(bytes.Repeat(pushFrame(durable, "a"), 500)).want(slices.Repeat([][]byte{ackFrame}, 500)...)
		if began, blocks := len(syncs.began()), p.stream.Write.Snapshot().Writes; began != 1 || blocks != 1 {
			t.Errorf("%d syncs and %d blocks, want one of each", began, blocks)
		}
	})
}

func TestStopAnswersWhatWasReadAndThenCloses(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		release := p.start().hangSyncs()
		idle, busy := p.connect().send(healthFrame).want(healthyFrame), p.connect().send(pushFrame(durable, "a"), pushFrame(buffered, "b"))
		p.awaitRead(2)
		stopped := make(chan error)
		go func() { stopped <- p.stop() }()
		idle.wantClosed()
		release()
		busy.want(ackFrame, ackFrame).wantClosed()
		if err := <-stopped; err != nil {
			t.Fatal(err)
		}
		if got := p.sink.payloads(); !slices.Equal(got, []string{"a", "b"}) {
			t.Errorf("the stop delivered %q", got)
		}
	})
}

func TestStopThatTheDiskOutlastsCutsProducersOffWithoutAnAck(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		release := p.start().hangSyncs()
		producer := p.connect().send(pushFrame(durable, "a"))
		p.awaitRead(1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if p.app.Stop(ctx) == nil {
			t.Error("the stop succeeded without its last sync")
		}
		producer.wantClosed()
		release()
		time.Sleep(time.Minute)
	})
}

// It is not parallel, since the count of allocations is the whole process's.
func TestNothingIsAllocatedForEachRecord(t *testing.T) {
	p := onSocket(t)
	p.settings.Sinks, p.settings.Compression = []string{"discard:"}, "auto"
	producer := p.start(discard.Factory()).connect()
	const each, rounds = 1000, 30
	record := sized("record", 30)
	requests := slices.Concat(
		bytes.Repeat(pushFrame(durable, record), each), bytes.Repeat(frame(wire.PushTracked, buffered, record), each),
		batchFrame(durable, slices.Repeat([]string{record}, each)...))
	replies := make([]byte, each*(len(ackFrame)+83)+len(batchAckFrame(each)))
	_ = producer.SetDeadline(time.Now().Add(hangLimit))
	allocations := func() uint64 {
		for range rounds {
			if _, err := producer.Write(requests); err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadFull(producer, replies); err != nil || !bytes.HasSuffix(replies, batchAckFrame(each)) {
				t.Fatalf("the replies are not all acks: %v", err)
			}
		}
		p.delivered()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.Mallocs
	}
	warm := allocations()
	const records = 3 * each * rounds
	made := allocations() - warm
	t.Logf("%d allocations for %d records", made, records)
	if made > records/10 { // one for each record of any one kind would be a third
		t.Error("allocations grow with the records")
	}
}
