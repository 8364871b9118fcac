package sim

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// request is a frame that is owed a reply.
type request struct {
	kind    wire.Type
	records []*record
}

// producer is one connection. It pipelines: one goroutine sends while another
// reads the replies.
type producer struct {
	life *life
	conn net.Conn
	line int
	owed chan request
	done chan struct{} // closed when the last reply is in, or the connection is cut
}

const mostFrames = 256

func (l *life) connect() *producer {
	near, far := net.Pipe()
	p := &producer{life: l, conn: near, owed: make(chan request, mostFrames), done: make(chan struct{})}
	l.locked(func() { p.line, l.lines = len(l.lines), append(l.lines, nil) })
	l.stream().Wire.Adopt(far)
	l.crowd.Go(p.listen)
	return p
}

// frame makes the next request, of records with those sizes.
func (p *producer) frame(dice *rand.Rand, kind wire.Type, tier wire.Durability, sizes ...int) []byte {
	l, r := p.life, request{kind: kind}
	var packed []byte
	l.locked(func() {
		for _, size := range sizes {
			made := l.newRecord(dice, tier, size)
			r.records, packed = append(r.records, made), wire.AppendRecord(packed, made.payload)
		}
		l.lines[p.line] = append(l.lines[p.line], r.records...)
	})
	p.owed <- r
	if kind == wire.PushBatch {
		return wire.AppendPackedBatch(nil, tier, len(sizes), [][]byte{packed})
	}
	return wire.AppendFrame(nil, kind, tier, packed[min(len(packed), wire.RecordPrefix):])
}

// hangUp waits for the replies that are owed.
func (p *producer) hangUp() {
	close(p.owed)
	<-p.done
}

func (p *producer) listen() {
	defer close(p.done)
	defer func() { _ = p.conn.Close() }()
	l, replies := p.life, bufio.NewReaderSize(p.conn, 512)
	frame := make([]byte, wire.Overhead+wire.MaxReplyPayload)
	for r := range p.owed {
		if _, err := io.ReadFull(replies, frame[:wire.HeaderSize]); err != nil {
			if !l.isEnding() {
				l.failf(wireProtocol, "a connection was closed with a reply owed")
			}
			return
		}
		header, _ := wire.ParseHeader(frame, wire.MaxReplyPayload)
		if _, err := io.ReadFull(replies, frame[wire.HeaderSize:header.FrameSize()]); err != nil || l.process.IsDead() {
			return
		}
		reply, err := wire.ParseReply(header, frame)
		if err != nil {
			l.failf(wireProtocol, "%v", err)
			return
		}
		l.locked(func() { l.heed(r, reply) })
	}
}

var acceptedBy = map[wire.Type]wire.Type{wire.Push: wire.Ack, wire.PushTracked: wire.AckTracked, wire.PushBatch: wire.AckBatch, wire.HealthCheck: wire.HealthReply}

func (l *life) heed(r request, reply wire.Reply) {
	switch {
	case reply.Type == wire.Nack && reply.Reason == wire.Retry && r.kind.IsPush():
		l.tally.seen[sawRefusal]++
		return
	case reply.Type != acceptedBy[r.kind] || reply.Type == wire.AckBatch && reply.Acked != len(r.records):
		l.violatef(wireProtocol, "a request of type %d got the reply %+v", r.kind, reply)
		return
	case reply.Type == wire.AckTracked && sinksdk.ID(reply.ID[:]) != r.records[0].id:
		l.violatef(wireProtocol, "%s was acked as %s", r.records[0], sinksdk.ID(reply.ID[:]))
	}
	for _, acked := range r.records {
		switch {
		case acked.block == nil || acked.block.writtenAt.IsZero():
			l.violatef(noFalseAck, "%s was acked and not written", acked)
			continue
		case acked.tier == wire.Durable && !acked.block.isSynced():
			l.violatef(noFalseAck, "%s was acked before it and its segment's name were synced", acked)
		}
		acked.acked = true
		l.tally.acked++
	}
}

// produce sends a random mix of frames and tiers on one connection.
func (l *life) produce(dice *rand.Rand) {
	pace := oneOf(dice, 50*time.Microsecond, time.Millisecond, time.Millisecond, 10*time.Millisecond)
	if !l.pause(within(dice, pace)) {
		return
	}
	p, bufferedShare := l.connect(), oneOf(dice, 0, 0.3, 0.7, 1)
	defer p.hangUp()
	var out []byte
	for left := 1 + dice.IntN(l.plan.frames); left > 0; left-- {
		kind, tier := oneOf(dice, wire.Push, wire.Push, wire.PushTracked, wire.PushTracked, wire.PushBatch), wire.Durable
		if chance(dice, bufferedShare) {
			tier = wire.Buffered
		}
		sizes := []int{dice.IntN(oneOf(dice, 20, 200, 700, 1500))}
		switch {
		case chance(dice, 0.03):
			kind, sizes = wire.HealthCheck, nil
		case chance(dice, 0.02):
			sizes[0] = 3000 + dice.IntN(6000) // can be more than a segment
		case kind == wire.PushBatch:
			for range dice.IntN(8) {
				sizes = append(sizes, dice.IntN(300))
			}
		}
		if out = append(out, p.frame(dice, kind, tier, sizes...)...); left > 1 && chance(dice, 0.25) {
			continue
		}
		gap := pace
		if chance(dice, 0.04) {
			gap = oneOf(dice, 200*time.Millisecond, 3*time.Second)
		}
		if _, err := p.conn.Write(out); err != nil || !l.pause(within(dice, gap)) {
			return
		}
		out = out[:0]
	}
}

// push sends records one at a time, each on a new connection, and returns how
// many were acked.
func (l *life) push(tier wire.Durability, sizes ...int) (acked int) {
	for _, size := range sizes {
		p := l.connect()
		_, _ = p.conn.Write(p.frame(l.dice, wire.PushTracked, tier, size))
		close(p.owed)
		if !l.await(p.done) {
			l.expect(false, startsUnaided, "a push got no reply")
			return acked
		}
		l.locked(func() {
			if l.lines[p.line][0].acked {
				acked++
			}
		})
	}
	return acked
}

func within(dice *rand.Rand, longest time.Duration) time.Duration {
	return 1 + time.Duration(dice.Int64N(int64(longest)))
}
