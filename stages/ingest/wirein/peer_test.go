package wirein_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// The protocol is spelled out here, so that these tests do not check the
// server's codec against itself.
const (
	typePush, typeAck       = 1, 2
	typeNack                = 3
	typeHealth, typeHealthy = 4, 5
	typeTracked             = 6
	typeBatch, typeAckBatch = 8, 9

	durable, buffered = 1, 3
	largestPayload    = 16 << 20
)

var (
	le           = binary.LittleEndian
	ackFrame     = frame(typeAck, durable, "")
	healthFrame  = frame(typeHealth, durable, "")
	healthyFrame = frame(typeHealthy, durable, "")
)

func withCRC(b []byte) []byte { return le.AppendUint32(b, crc32.ChecksumIEEE(b)) }

func header(version, kind, tier, flags byte, length int) []byte {
	return withCRC(le.AppendUint32([]byte{'W', 'E', 'I', 'R', version, kind, tier, flags}, uint32(length)))
}

func frame(kind, tier byte, payload string) []byte {
	return append(header(1, kind, tier, 0, len(payload)), withCRC([]byte(payload))...)
}

func pushFrame(tier byte, record string) []byte { return frame(typePush, tier, record) }

func batchFrame(tier byte, records ...string) []byte {
	payload := le.AppendUint16([]byte{1}, uint16(len(records)))
	for _, record := range records {
		payload = append(le.AppendUint32(payload, uint32(len(record))), record...)
	}
	return frame(typeBatch, tier, string(payload))
}

func batchAckFrame(count int) []byte {
	bitmap := make([]byte, (count+7)/8)
	for i := range count {
		bitmap[i/8] |= 1 << (i % 8)
	}
	return frame(typeAckBatch, durable, string(le.AppendUint16([]byte{1}, uint16(count)))+string(bitmap))
}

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
	return append(start, p.receive(int(le.Uint32(start[8:]))+4)...)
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
