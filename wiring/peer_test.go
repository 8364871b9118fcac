package wiring_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

// These frames come from the server's own codec. The tests of wirein check that
// against the protocol's bytes.
const (
	durable, buffered = wire.Durable, wire.Buffered
	largestPayload    = wire.MaxPayload
)

var (
	ackFrame     = wire.AppendAck(nil)
	healthFrame  = frame(wire.HealthCheck, durable, "")
	healthyFrame = wire.AppendHealthReply(nil)
	retryFrame   = wire.AppendNack(nil, wire.Retry)
)

func frame(kind wire.Type, tier wire.Durability, payload string) []byte {
	return wire.AppendFrame(nil, kind, tier, []byte(payload))
}

func pushFrame(tier wire.Durability, record string) []byte { return frame(wire.Push, tier, record) }

func batchFrame(tier wire.Durability, records ...string) []byte {
	var payloads [][]byte
	for _, record := range records {
		payloads = append(payloads, []byte(record))
	}
	return wire.AppendPushBatch(nil, tier, payloads)
}

func batchAckFrame(count int) []byte { return wire.AppendAckBatch(nil, count) }

// sized pads a name to a record of that many bytes.
func sized(name string, size int) string { return name + strings.Repeat(".", size-len(name)) }

// peer is a producer that deals in bytes.
type peer struct {
	t *testing.T
	net.Conn
}

func (p *peer) send(frames ...[]byte) *peer {
	p.t.Helper()
	_ = p.SetWriteDeadline(time.Now().Add(hangLimit))
	if _, err := p.Write(slices.Concat(frames...)); err != nil {
		p.t.Fatalf("sending: %v", err)
	}
	return p
}

// offer sends without waiting for the server to read. A failure shows in the replies.
func (p *peer) offer(frames ...[]byte) *peer {
	_ = p.SetWriteDeadline(time.Time{})
	go func() { _, _ = p.Write(slices.Concat(frames...)) }()
	return p
}

func (p *peer) receive(size int) []byte {
	p.t.Helper()
	_ = p.SetReadDeadline(time.Now().Add(hangLimit))
	got := make([]byte, size)
	if n, err := io.ReadFull(p, got); err != nil {
		p.t.Fatalf("after %d of %d bytes of replies (%.64x): %v", n, size, got[:n], err)
	}
	return got
}

func (p *peer) receiveFrame() []byte {
	p.t.Helper()
	start := p.receive(16)
	return append(start, p.receive(int(binary.LittleEndian.Uint32(start[8:]))+4)...)
}

func (p *peer) want(replies ...[]byte) *peer {
	p.t.Helper()
	for i, want := range replies {
		if got := p.receiveFrame(); !bytes.Equal(got, want) {
			p.t.Fatalf("reply %d is %x, want %x", i, got, want)
		}
	}
	return p
}

// wantSilence also checks that the connection stays open.
func (p *peer) wantSilence(span time.Duration) *peer {
	p.t.Helper()
	_ = p.SetReadDeadline(time.Now().Add(span))
	if n, err := p.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("read %d bytes and %v, want nothing", n, err)
	}
	return p
}

func (p *peer) wantClosed() {
	p.t.Helper()
	_ = p.SetReadDeadline(time.Now().Add(hangLimit))
	if rest, err := io.ReadAll(p); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("read %.64x and %v, want the end of the connection", rest, err)
	}
}

// moment is long enough for a wrong reply to show, on an idle machine.
const moment = 50 * time.Millisecond
