package sim

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// request is a frame that awaits its reply.
type request struct {
	kind    wire.Type
	records []*record
}

// producer is one connection. It pipelines: one goroutine sends while another
// reads the replies.
type producer struct {
	life    *life
	conn    net.Conn
	index   int // in world.sent
	pending chan request
	replied chan struct{} // signalled after each reply
	hungUp  atomic.Bool
	done    chan struct{} // closed when the last reply is in, or the connection is cut
}

// maxFrames is more than any plan sends on a connection, so a send never waits.
const maxFrames = 256

func (w *world) newConnection() (index int) {
	w.locked(func() { index, w.sent = len(w.sent), append(w.sent, nil) })
	return index
}

func (l *life) connect() *producer {
	near, far := net.Pipe()
	p := &producer{life: l, conn: near, index: l.newConnection(), pending: make(chan request, maxFrames), replied: make(chan struct{}, maxFrames), done: make(chan struct{})}
	l.stream().Wire.Adopt(far)
	l.clients.Go(p.readReplies)
	return p
}

// frame makes the next request, of records with those sizes.
func (p *producer) frame(rng *rand.Rand, kind wire.Type, tier wire.Durability, sizes ...int) []byte {
	l, r := p.life, request{kind: kind}
	var packed []byte
	l.locked(func() {
		for _, size := range sizes {
			made := l.newRecord(rng, tier, size)
			r.records, packed = append(r.records, made), wire.AppendRecord(packed, made.payload)
		}
		l.sent[p.index] = append(l.sent[p.index], r.records...)
	})
	p.pending <- r
	if kind == wire.PushBatch {
		return wire.AppendPackedBatch(nil, tier, len(sizes), [][]byte{packed})
	}
	return wire.AppendFrame(nil, kind, tier, packed[min(len(packed), wire.RecordPrefix):])
}

// send may stall halfway, so that a large frame holds its memory while others come.
func (p *producer) send(rng *rand.Rand, frames []byte) error {
	if p.life.isShortOfMemory() {
		header, _ := wire.ParseHeader(frames, 2*maxRecord)
		p.life.noteScarcity(header.FrameSize())
		half := len(frames) / 2
		if _, err := p.conn.Write(frames[:half]); err != nil {
			return err
		}
		frames = frames[half:]
		p.life.pause(randomDuration(rng, 5*time.Millisecond))
	}
	_, err := p.conn.Write(frames)
	return err
}

// finish waits for the pending replies.
func (p *producer) finish() {
	close(p.pending)
	<-p.done
}

func (p *producer) readReplies() {
	defer close(p.done)
	defer func() { _ = p.conn.Close() }()
	l, replies := p.life, bufio.NewReaderSize(p.conn, 512)
	frame := make([]byte, wire.Overhead+wire.MaxReplyPayload)
	for r := range p.pending {
		if _, err := io.ReadFull(replies, frame[:wire.HeaderSize]); err != nil {
			if !l.isEnding() && !p.hungUp.Load() {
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
		l.locked(func() { l.checkReply(r, reply) })
		p.replied <- struct{}{}
	}
}

var acceptedBy = map[wire.Type]wire.Type{wire.Push: wire.Ack, wire.PushTracked: wire.AckTracked, wire.PushBatch: wire.AckBatch, wire.HealthCheck: wire.HealthReply}

func (l *life) checkReply(r request, reply wire.Reply) {
	switch {
	case reply.Type == wire.Nack && reply.Reason == wire.Retry && r.kind.IsPush():
		l.coverage.seen[sawRefusal]++
		return
	case reply.Type != acceptedBy[r.kind] || reply.Type == wire.AckBatch && reply.Acked != len(r.records):
		l.violatef(wireProtocol, "a request of type %d got the reply %+v", r.kind, reply)
		return
	case reply.Type == wire.AckTracked && sinksdk.ID(reply.ID[:]) != r.records[0].id:
		l.violatef(wireProtocol, "%s was acked as %s", r.records[0], sinksdk.ID(reply.ID[:]))
	}
	for _, acked := range r.records {
		l.checkAck(acked)
	}
}

// checkAck is called with mu held.
func (l *life) checkAck(r *record) {
	switch {
	case r.block == nil || r.block.writtenAt.IsZero():
		l.violatef(noFalseAck, "%s was acked and not written", r)
		return
	case r.tier == wire.Durable && !r.block.isSynced():
		l.violatef(noFalseAck, "%s was acked before it and its segment's name were synced", r)
	case r.tier == wire.Durable && r.block.orphaned:
		l.violatef(noFalseAck, "%s was acked in a file that had been removed", r)
	case r.tier == wire.Durable && !l.awaySince.IsZero() && r.block.writtenAt.After(l.awaySince):
		l.violatef(noFalseAck, "%s was acked in a folder that had been moved", r)
	}
	r.acked = true
	l.coverage.acked++
}

// produce sends a random mix of frames and tiers on one connection.
func (l *life) produce(rng *rand.Rand) {
	pace := oneOf(rng, 50*time.Microsecond, time.Millisecond, time.Millisecond, 10*time.Millisecond)
	if !l.pause(randomDuration(rng, pace)) {
		return
	}
	p, bufferedOdds := l.connect(), oneOf(rng, 0, 0.3, 0.7, 1)
	defer p.finish()
	var out []byte
	for left := 1 + rng.IntN(l.plan.frames); left > 0; left-- {
		kind, tier := oneOf(rng, wire.Push, wire.Push, wire.PushTracked, wire.PushTracked, wire.PushBatch), wire.Durable
		if chance(rng, bufferedOdds) {
			tier = wire.Buffered
		}
		sizes := []int{l.drawSize(rng)}
		switch {
		case chance(rng, 0.03):
			kind, sizes = wire.HealthCheck, nil
		case chance(rng, 0.02):
			sizes[0] = 3000 + rng.IntN(6000) // can be more than a segment
		case kind == wire.PushBatch:
			for range rng.IntN(8) {
				sizes = append(sizes, rng.IntN(300))
			}
		}
		out = append(out, p.frame(rng, kind, tier, sizes...)...)
		if left > 1 && chance(rng, 0.25) {
			continue
		}
		gap := pace
		if chance(rng, 0.04) {
			gap = oneOf(rng, 200*time.Millisecond, 3*time.Second)
		}
		if p.send(rng, out) != nil || !l.pause(randomDuration(rng, gap)) {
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
		_, _ = p.conn.Write(p.frame(l.rng, wire.PushTracked, tier, size))
		close(p.pending)
		if !l.await(p.done) {
			l.expect(false, recoversUnattended, "a push got no reply")
			return acked
		}
		l.locked(func() {
			if l.sent[p.index][0].acked {
				acked++
			}
		})
	}
	return acked
}

func randomDuration(rng *rand.Rand, limit time.Duration) time.Duration {
	return 1 + time.Duration(rng.Int64N(int64(limit)))
}
