package bench

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

// producer is one connection. It speaks the protocol itself, since the client
// library would gather single pushes into batches.
type producer struct {
	server  *server
	conn    net.Conn
	replies *bufio.Reader

	frames []frame
	first  int // the frame that the round begins with
	out    []byte

	acked     int
	latencies []time.Duration
}

func (p *producer) run(l load, start time.Time, duration time.Duration) error {
	p.acked, p.latencies = 0, p.latencies[:0]
	defer func() { p.first += len(p.latencies) }()
	if err := p.conn.SetDeadline(start.Add(duration + patience)); err != nil {
		return err
	}
	if l.rate > 0 {
		return p.keepRate(l.rate, start, duration)
	}
	return p.keepWindow(l.window, start.Add(duration))
}

func (p *producer) keepWindow(window int, end time.Time) error {
	sentAt := make([]time.Time, window)
	for sent, now := 0, time.Now(); ; {
		if answered := len(p.latencies); sent == 0 || now.Before(end) {
			for i := sent; i < answered+window; i++ {
				sentAt[i%window] = now
			}
			if err := p.send(sent, answered+window); err != nil {
				return err
			}
			sent = answered + window
		} else if answered == sent {
			return nil
		}
		// Acks that arrived together share one reading of the clock.
		for more, first := true, true; more; more, first = p.replies.Buffered() > 0, false {
			if err := p.readAck(); err != nil {
				return err
			}
			if first {
				now = time.Now()
			}
			p.latencies = append(p.latencies, now.Sub(sentAt[len(p.latencies)%window]))
		}
	}
}

// shortestTick groups the frames of a high rate, or sending them would take a
// whole processor from the server.
const shortestTick = 250 * time.Microsecond

// mostAtOnce bounds the memory of a producer that has fallen behind its rate.
const mostAtOnce = 1024

// keepRate times each frame from when it was due, so a stall counts against all
// the frames that it held up, and not only the first.
func (p *producer) keepRate(rate int, start time.Time, duration time.Duration) error {
	count := max(1, int(duration.Seconds()*float64(rate)))
	due := func(i int) time.Time {
		return start.Add((time.Duration(i) * time.Second / time.Duration(rate)).Truncate(shortestTick))
	}
	spin := min(wakeUpTime, max(shortestTick, time.Second/time.Duration(rate))/4)
	sending := make(chan error, 1)
	go func() {
		var err error
		for sent := 0; sent < count && err == nil; {
			sleepUntil(due(sent), spin)
			last := sent + 1
			for now := time.Now(); last < min(count, sent+mostAtOnce) && !due(last).After(now); {
				last++
			}
			err, sent = p.send(sent, last), last
		}
		sending <- err
	}()
	for i := range count {
		if err := p.readAck(); err != nil {
			_ = p.conn.Close() // ends the sender
			return cmp.Or(err, <-sending)
		}
		p.latencies = append(p.latencies, time.Since(due(i)))
	}
	return <-sending
}

func (p *producer) frame(i int) frame { return p.frames[(p.first+i)%len(p.frames)] }

// send writes a range of the round's frames at once.
func (p *producer) send(from, to int) error {
	out := p.frame(from).bytes
	if to-from > 1 {
		for p.out = p.out[:0]; from < to; from++ {
			p.out = append(p.out, p.frame(from).bytes...)
		}
		out = p.out
	}
	_, err := p.conn.Write(out)
	return err
}

func (p *producer) readAck() error {
	bytes, err := p.replies.Peek(wire.HeaderSize)
	if err != nil {
		return fmt.Errorf("the server stopped answering: %w", err)
	}
	header, reason := wire.ParseHeader(bytes, wire.MaxReplyPayload)
	if reason != wire.OK {
		return fmt.Errorf("the server's reply is malformed: %s", reason)
	}
	if header.Type != wire.Ack && header.Type != wire.AckBatch {
		return fmt.Errorf("the server refused a push: %w", cmp.Or(p.server.Hub.Readiness(), errors.New("its disk is full or failing")))
	}
	p.acked += p.frame(len(p.latencies)).records
	_, err = p.replies.Discard(header.FrameSize())
	return err
}
