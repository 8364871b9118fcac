package wiring_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

func numbered(name string, count int) (records []string) {
	for i := range count {
		records = append(records, fmt.Sprintf("%s-%d", name, i))
	}
	return records
}

func TestTrackedAckNamesTheRecordThatTheSinkGets(t *testing.T) {
	t.Parallel()
	p := onSocket(t).start()
	producer := p.connect().send(
		frame(wire.PushTracked, durable, "1"), frame(wire.PushTracked, durable, "2"), batchFrame(durable, "3", "4"), healthFrame,
		pushFrame(buffered, "5"), frame(wire.PushTracked, buffered, "6"))
	tracked := map[int][]byte{1: producer.receiveFrame(), 2: producer.receiveFrame()}
	tracked[6] = producer.want(batchAckFrame(2), healthyFrame, ackFrame).receiveFrame()
	p.wantDelivered("1", "2", "3", "4", "5", "6")
	for seq, got := range tracked {
		id := p.sink.kept()[seq-1].ID
		payload := slices.Concat(binary.LittleEndian.AppendUint64([]byte{1}, uint64(seq)), id[:], make([]byte, 16), []byte{20, 0}, []byte(id.String()[:20]))
		if want := frame(wire.AckTracked, durable, string(payload)); !bytes.Equal(got, want) {
			t.Errorf("record %d was acked with\n%x, want\n%x", seq, got, want)
		}
	}
}

func TestPayloadThatCouldNeverFitTheCapIsRefusedForGood(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		p.settings.MaxDisk, p.settings.SegmentSize = 1<<20, 0
		p.start().connect().send(pushFrame(durable, sized("fits", 1<<19))).want(ackFrame).
			send(pushFrame(durable, sized("over", 1<<19+1))[:wire.HeaderSize]).want(frame(wire.Nack, durable, "\x04")).wantClosed()
	})
}

func TestDiskErrorRefusesEveryKindOfPushAndLeavesTheConnectionOpen(t *testing.T) {
	t.Parallel()
	for _, call := range []simdisk.Call{simdisk.Write, simdisk.Sync} {
		t.Run(call.String(), func(t *testing.T) {
			overBothLinks(t, func(t *testing.T, p *pipeline) {
				producer := p.start().connect().send(pushFrame(durable, "before")).want(ackFrame)
				p.wantDelivered("before")
				p.disk.Inject(simdisk.Script(simdisk.Rule{Call: call, Fault: simdisk.Fault{Kind: simdisk.IOError}}))
				producer.send(pushFrame(durable, "a"), pushFrame(durable, "b"), frame(wire.PushTracked, durable, "c"), healthFrame, batchFrame(durable, "d", "e")).
					want(retryFrame, retryFrame, retryFrame, healthyFrame, retryFrame)
				producer.send(pushFrame(buffered, "f")).want(retryFrame)
				if got := p.metric("penstock_records_nack_total", "disk_error"); got != 6 {
					t.Errorf("counted %d refused records, want 6", got)
				}
				p.disk.Inject(nil)
				p.await("readiness", func() bool { return p.parts.Readiness() == nil })
				producer.send(pushFrame(durable, "after")).want(ackFrame)
				p.wantDelivered("before", "after")
			})
		})
	}
}

func TestRecordsOfEverySizeArriveWhole(t *testing.T) {
	t.Parallel()
	const overhead = 20
	p := onSocket(t).start()
	random := rand.NewChaCha8([32]byte{})
	var want []string
	var frames [][]byte
	for _, size := range []int{1, 64<<10 - overhead, 64<<10 - overhead + 1, 2, 1<<20 - overhead, 1<<20 - overhead + 1, largestPayload, 3} {
		record := make([]byte, size)
		_, _ = random.Read(record)
		want, frames = append(want, string(record)), append(frames, pushFrame(durable, string(record)))
	}
	p.connect().offer(frames...).want(slices.Repeat([][]byte{ackFrame}, len(frames))...)
	p.wantDelivered(want...)
}

func TestPipelinedRequestsOfBothTiersKeepTheirOrder(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		p.settings.SegmentSize = 16 << 10 // many batches, and many rolls
		p.start().slowSyncs(time.Millisecond)
		const producers, requests = 6, 400
		random := rand.New(rand.NewPCG(1, 2))
		var peers []*peer
		var replies [producers][][]byte
		var sent [producers][]string
		for i := range producers {
			var frames [][]byte
			for n := range requests {
				tier := []wire.Durability{durable, buffered}[random.IntN(2)]
				// A batch's count shows in its reply, so replies cannot swap unnoticed.
				records := numbered(fmt.Sprintf("%d/%d", i, n), random.IntN(8))
				request, reply := batchFrame(tier, records...), batchAckFrame(len(records))
				switch len(records) {
				case 0:
					request, reply = healthFrame, healthyFrame
				case 1:
					request, reply = pushFrame(tier, records[0]), ackFrame
				}
				frames, replies[i], sent[i] = append(frames, request), append(replies[i], reply), append(sent[i], records...)
			}
			peers = append(peers, p.connect().offer(frames...))
		}
		for i, producer := range peers {
			producer.want(replies[i]...)
		}
		var got [producers][]string
		for _, record := range p.delivered() {
			got[record[0]-'0'] = append(got[record[0]-'0'], record)
		}
		for i := range producers {
			if !slices.Equal(got[i], sent[i]) {
				t.Errorf("producer %d: the sink's %d records are not the %d sent, in order", i, len(got[i]), len(sent[i]))
			}
		}
	})
}
