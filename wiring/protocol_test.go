package wiring_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
)

func TestEachRequestGetsItsExactReply(t *testing.T) {
	t.Parallel()
	const ack, healthy = "574549520102010000000000c9474b3a 00000000", "5745495201050100000000004779ecff 00000000"
	bytesOf := func(text string) []byte {
		decoded, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		return decoded
	}
	p := onSocket(t).start()
	producer := p.connect()
	for _, exchange := range []struct{ request, reply string }{
		{"574549520101010003000000baf21619 6f6e65 f1866c7a", ack},
		{"5745495201010200030000001480829f 74776f 668aca11", ack}, // the old spelling of durable
		{"5745495201010300050000006d0cb571 7468726565 f5d8c546", ack},
		{"574549520104010000000000f3729b59 00000000", healthy},
		{"5745495201040300010000009db4efac 3f b0c26464", healthy},
		{"57454952010801000e000000b46fe47e 0102000100000061020000006263 a72d1f0e", "57454952010901000400000064842eb7 01020003 ad3d7503"},
	} {
		producer.send(bytesOf(exchange.request)).want(bytesOf(exchange.reply))
	}
	p.wantDelivered("one", "two", "three", "a", "bc")
	if d, b := p.metric("penstock_records_ack_total", "durable"), p.metric("penstock_records_ack_total", "buffered"); d != 4 || b != 1 {
		t.Errorf("counted %d durable and %d buffered acks, want 4 and 1", d, b)
	}
}

func TestBatchAckHasOneBitForEachRecord(t *testing.T) {
	t.Parallel()
	p := onSocket(t).start()
	producer := p.connect()
	var want []string
	for _, count := range []int{1, 7, 8, 9, 2047, 2048} {
		records := numbered(fmt.Sprint(count), count)
		producer.send(batchFrame(buffered, records...)).want(batchAckFrame(count))
		want = append(want, records...)
	}
	p.wantDelivered(want...)
}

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
		frame(typeTracked, durable, "1"), frame(typeTracked, durable, "2"), batchFrame(durable, "3", "4"), healthFrame,
		pushFrame(buffered, "5"), frame(typeTracked, buffered, "6"))
	tracked := map[int][]byte{1: producer.receiveFrame(), 2: producer.receiveFrame()}
	tracked[6] = producer.want(batchAckFrame(2), healthyFrame, ackFrame).receiveFrame()
	p.wantDelivered("1", "2", "3", "4", "5", "6")
	for seq, got := range tracked {
		id := p.sink.kept()[seq-1].ID
		payload := slices.Concat(le.AppendUint64([]byte{1}, uint64(seq)), id[:], make([]byte, 16), []byte{20, 0}, []byte(id.String()[:20]))
		if want := frame(typeAckTracked, durable, string(payload)); !bytes.Equal(got, want) {
			t.Errorf("record %d was acked with\n%x, want\n%x", seq, got, want)
		}
	}
}

func TestMalformedFrameIsRefusedAfterTheRepliesOwedAndStoresNothing(t *testing.T) {
	t.Parallel()
	spoil := func(b []byte, at ...int) []byte {
		for _, i := range at {
			b[(i+len(b))%len(b)] ^= 0x10
		}
		return b
	}
	batch := func(payload string) []byte { return frame(typeBatch, durable, payload) }
	const good = "\x01\x00\x00\x00a"
	// Most frames also have a fault that is checked later, which pins the order.
	cases := []struct {
		name    string
		request []byte
		nack    string
	}{
		{"magic", spoil(header(2, typePush, durable, 0, 1), 0), "\x01"},
		{"version", spoil(header(2, typePush, durable, 0, 1), 12), "\x02\x01"},
		{"header CRC", spoil(header(1, 10, durable, 0, 1), 15), "\x03"},
		{"type 0", header(1, 0, durable, 1, 1), "\x08"},
		{"type 10", header(1, 10, durable, 1, 1), "\x08"},
		{"durability 0", header(1, typePush, 0, 1, 1), "\x08"},
		{"durability 4", header(1, typePush, 4, 1, 1), "\x08"},
		{"flags", header(1, typePush, durable, 0x80, largestPayload+1), "\x09"},
		{"length", header(1, typePush, durable, 0, largestPayload+1), "\x04"},
		{"length of 4 GiB", header(1, typeHealth, durable, 0, 1<<32-1), "\x04"},
		{"empty push", spoil(pushFrame(durable, ""), -1), "\x07"},
		{"empty tracked push", frame(typeTracked, buffered, ""), "\x07"},
		{"empty batch", batch(""), "\x07"},
		{"payload CRC", spoil(frame(typeAck, durable, "x"), 16), "\x05"},
		{"payload CRC of a large frame", spoil(pushFrame(durable, sized("x", 100<<10)), 90<<10), "\x05"},
		{"a reply", ackFrame, "\x08"},
		{"batch of 2 bytes", batch("\x01\x01"), "\x0b"},
		{"batch version", batch("\x02\x01\x08" + good), "\x0b"},
		{"batch count 0", batch("\x01\x00\x00"), "\x0b"},
		{"batch count 2049", batch("\x01\x01\x08" + good), "\x04"},
		{"cut record length", batch("\x01\x02\x00" + good + "\x00\x00\x00"), "\x0b"},
		{"empty record", batch("\x01\x03\x00" + good + "\x00\x00\x00\x00"), "\x07"},
		{"record over the limit", batch("\x01\x02\x00" + good + "\x01\x00\x00\x01a"), "\x04"},
		{"record past the payload", batch("\x01\x02\x00" + good + "\x02\x00\x00\x00a"), "\x0b"},
		{"too few records", batch("\x01\x02\x00" + good), "\x0b"},
		{"too many records", batch("\x01\x01\x00" + good + good), "\x0b"},
	}
	p := onSocket(t).start()
	var want []string
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			nack := frame(typeNack, durable, c.nack)
			(&peer{t, p.connect().Conn}).offer(c.request).want(nack).wantClosed()
			(&peer{t, p.connect().Conn}).offer(pushFrame(durable, c.name), c.request, pushFrame(durable, "behind")).want(ackFrame, nack).wantClosed()
		})
		want = append(want, c.name)
	}
	p.wantDelivered(want...)
	if got := p.metric("penstock_records_nack_total"); got != 2*len(cases) {
		t.Errorf("counted %d refusals, want %d", got, 2*len(cases))
	}
	p.await("the connections to be released", func() bool { return p.stream.Wire.Connections() == 0 })
}

func TestPayloadThatCouldNeverFitTheCapIsRefusedForGood(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		p.settings.MaxDisk, p.settings.SegmentSize = 1<<20, 0
		p.start().connect().send(pushFrame(durable, sized("fits", 1<<19))).want(ackFrame).
			send(header(1, typePush, durable, 0, 1<<19+1)).want(frame(typeNack, durable, "\x04")).wantClosed()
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
				producer.send(pushFrame(durable, "a"), pushFrame(durable, "b"), frame(typeTracked, durable, "c"), healthFrame, batchFrame(durable, "d", "e")).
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

func TestFramesMayBeSplitAtAnyByte(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		producer := p.start().connect()
		stream := slices.Concat(pushFrame(durable, "a"), healthFrame, batchFrame(buffered, "b", "c"))
		var want []string
		for cut := 1; cut < len(stream); cut++ {
			producer.send(stream[:cut])
			synctest.Wait()
			producer.send(stream[cut:]).want(ackFrame, healthyFrame, batchAckFrame(2))
			want = append(want, "a", "b", "c")
		}
		p.wantDelivered(want...)
	})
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

func TestProducerThatHasFinishedWritingGetsEveryReply(t *testing.T) {
	t.Parallel()
	p := onSocket(t).start()
	producer := p.connect().send(pushFrame(durable, "a"), pushFrame(buffered, "b"), pushFrame(durable, "unfinished")[:20])
	if err := producer.Conn.(*net.UnixConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	producer.want(ackFrame, ackFrame).wantClosed()
	p.wantDelivered("a", "b")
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
				tier := []byte{durable, buffered}[random.IntN(2)]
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
