package wirein_test

import (
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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
	r := onSocket(t).start()
	producer := r.connect()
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
	r.wantStored("one", "two", "three", "a", "bc")
	if d, b := r.metric("penstock_records_ack_total", "durable"), r.metric("penstock_records_ack_total", "buffered"); d != 4 || b != 1 {
		t.Errorf("counted %d durable and %d buffered acks, want 4 and 1", d, b)
	}
}

func TestBatchAckHasOneBitForEachRecord(t *testing.T) {
	t.Parallel()
	r := onSocket(t).start()
	producer := r.connect()
	var want []string
	for _, count := range []int{1, 7, 8, 9, 2047, 2048} {
		records := make([]string, count)
		for i := range records {
			records[i] = fmt.Sprint(count, "-", i)
		}
		producer.send(batchFrame(buffered, records...)).want(batchAckFrame(count))
		want = append(want, records...)
	}
	r.wantStored(want...)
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
	r := onSocket(t).start()
	var want []string
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			nack := frame(typeNack, durable, c.nack)
			(&peer{t, r.connect().Conn}).offer(c.request).want(nack).wantClosed()
			(&peer{t, r.connect().Conn}).offer(pushFrame(durable, c.name), c.request, pushFrame(durable, "behind")).want(ackFrame, nack).wantClosed()
		})
		want = append(want, c.name)
	}
	r.wantStored(want...)
	if got := r.metric("penstock_records_nack_total"); got != 2*len(cases) {
		t.Errorf("counted %d refusals, want %d", got, 2*len(cases))
	}
	r.await("the connections to be released", func() bool { return r.server.Connections() == 0 })
}

func TestFramesMayBeSplitAtAnyByte(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		producer := r.start().connect()
		stream := slices.Concat(pushFrame(durable, "a"), healthFrame, batchFrame(buffered, "b", "c"))
		var want []string
		for cut := 1; cut < len(stream); cut++ {
			producer.send(stream[:cut])
			synctest.Wait()
			producer.send(stream[cut:]).want(ackFrame, healthyFrame, batchAckFrame(2))
			want = append(want, "a", "b", "c")
		}
		r.wantStored(want...)
	})
}

func TestProducerThatHasFinishedWritingGetsEveryReply(t *testing.T) {
	t.Parallel()
	r := onSocket(t).start()
	producer := r.connect().send(pushFrame(durable, "a"), pushFrame(buffered, "b"), pushFrame(durable, "unfinished")[:20])
	if err := producer.Conn.(*net.UnixConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	producer.want(ackFrame, ackFrame).wantClosed()
	r.wantStored("a", "b")
}
