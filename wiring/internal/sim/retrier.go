package sim

import (
	"math/rand/v2"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

// maxTries is finite because a full store of dead letters refuses until an
// operator acts.
const maxTries = 5

// retry is a producer that waits for each reply and sends a refused push again, as
// a new record. Now and then its connection breaks, and it makes another.
func (l *life) retry(rng *rand.Rand) {
	p := l.connect()
	defer func() { p.finish() }()
	for left, tries := 1+rng.IntN(l.plan.frames), 0; left > 0 && tries < maxTries && !l.isEnding(); {
		frame := p.frame(rng, oneOf(rng, wire.Push, wire.PushTracked), oneOf(rng, wire.Durable, wire.Durable, wire.Buffered), l.drawSize(rng))
		if chance(rng, 0.1) {
			p.hangUp(rng, frame)
			p = l.connect()
			continue
		}
		if _, err := p.conn.Write(frame); err != nil {
			return
		}
		select {
		case <-p.replied:
		case <-p.done:
			return
		}
		gap := time.Millisecond
		if l.lastSent(p.index).acked {
			if tries > 0 {
				l.saw(sawRetryAcked)
			}
			left, tries = left-1, 0
		} else {
			tries++
			gap = 20 * time.Millisecond << tries
		}
		if !l.pause(randomDuration(rng, gap)) {
			return
		}
		if tries > 0 && chance(rng, 0.3) {
			p.finish()
			p = l.connect()
			l.saw(sawReconnect)
		}
	}
}

// hangUp closes the connection inside a frame, or just after it with its reply owed.
func (p *producer) hangUp(rng *rand.Rand, frame []byte) {
	l, what := p.life, sawHangUp
	if chance(rng, 0.5) {
		frame, what = frame[:1+rng.IntN(len(frame)-1)], sawHangUpInFrame
		l.locked(func() { l.sent[p.index][len(l.sent[p.index])-1].unfinished = true })
	}
	p.hungUp.Store(true)
	_, _ = p.conn.Write(frame)
	_ = p.conn.Close()
	p.finish()
	l.saw(what)
}

// lastSent returns a copy of a connection's newest record.
func (w *world) lastSent(connection int) (last record) {
	w.locked(func() { last = *w.sent[connection][len(w.sent[connection])-1] })
	return last
}
