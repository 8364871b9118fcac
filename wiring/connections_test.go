package wiring_test

import (
	"bytes"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

func TestProducerThatNeverReadsStallsOnlyItself(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		const flood = 60_000 // their acks are far more than a socket holds
		deaf := p.start().connect().offer(bytes.Repeat(pushFrame(buffered, "x"), flood))
		other, pushes := p.connect(), 0
		read := func() int { return p.metric("penstock_records_accepted_total", "buffered") }
		for before := 0; before == 0 || read() > before; pushes++ {
			before = read()
			other.send(pushFrame(durable, "y")).want(ackFrame).wantSilence(moment)
		}
		if read() > flood/2 {
			t.Errorf("%d pushes were read from a producer that takes no acks", read())
		}
		if !bytes.Equal(deaf.receive(flood*len(ackFrame)), bytes.Repeat(ackFrame, flood)) {
			t.Error("once it reads, it does not get an ack for each push")
		}
		if got := len(p.delivered()); got != flood+pushes {
			t.Errorf("the sink has %d records, want %d", got, flood+pushes)
		}
	})
}

func TestProducerThatLeavesWithRepliesUnreadIsReleased(t *testing.T) {
	overBothLinks(t, func(_ *testing.T, p *pipeline) {
		deaf := p.start().connect().offer(bytes.Repeat(healthFrame, 60_000)).want(healthyFrame)
		time.Sleep(moment)
		_ = deaf.Close()
		p.await("its release", func() bool { return p.stream.Wire.Connections() == 0 })
	})
}

func TestRefusedProducerThatNeverReadsIsReleased(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		p.start().connect().send(make([]byte, 16))
		p.await("its release", func() bool { return p.stream.Wire.Connections() == 0 })
	})
}

func TestClosedConnectionsHoldNoMemory(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		p.start()
		var served []weak.Pointer[struct{ net.Conn }]
		for range 50 {
			near, far := net.Pipe()
			wrapped := &struct{ net.Conn }{far}
			served = append(served, weak.Make(wrapped))
			p.stream.Wire.Adopt(wrapped)
			(&peer{t, near}).send(make([]byte, 16)).want(frame(typeNack, durable, "\x01")).wantClosed()
		}
		synctest.Wait()
		runtime.GC()
		held := slices.DeleteFunc(served, func(conn weak.Pointer[struct{ net.Conn }]) bool { return conn.Value() == nil })
		if len(held) > 5 { // the last batches are emptied at their next use
			t.Errorf("%d of 50 closed connections are still in memory", len(held))
		}
	})
}

func TestUnfinishedFrameIsClosedAfter30sWithoutAReply(t *testing.T) {
	t.Parallel()
	for name, start := range map[string][]byte{
		"in the header":    pushFrame(durable, "a")[:3],
		"in a small frame": pushFrame(durable, "abc")[:17],
		"in a large frame": pushFrame(durable, sized("a", 1<<20))[:200<<10],
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, p *pipeline) {
				idle := p.start().connect()
				began := time.Now()
				stalled := p.connect().send(pushFrame(durable, "whole"), start).want(ackFrame)
				p.connect().send(pushFrame(durable, "other")).want(ackFrame)
				stalled.wantSilence(20 * time.Second).send([]byte("R")) // a trickle buys no time
				stalled.wantClosed()
				if took := time.Since(began); took < 30*time.Second || took > 32*time.Second {
					t.Errorf("closed after %v", took)
				}
				if got := p.metric("penstock_connections_dropped_total", "slow_frame"); got != 1 {
					t.Errorf("counted %d slow frames", got)
				}
				idle.wantSilence(time.Hour).send(pushFrame(durable, "idle")).want(ackFrame)
				p.wantDelivered("whole", "other", "idle")
			})
		})
	}
}

func TestEachFrameHasItsOwn30s(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		request := pushFrame(durable, "a")
		producer := p.start().connect().send(request[:5])
		for range 4 {
			producer.wantSilence(29*time.Second).send(request[5:], request[:5]).want(ackFrame)
		}
	})
}

func TestSlowDiskDoesNotCountAgainstAFrame(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{900 * time.Millisecond, 40 * time.Second} {
		t.Run(fmt.Sprint("writes of ", delay), func(t *testing.T) {
			inBubble(t, func(t *testing.T, p *pipeline) {
				p.settings.SegmentSize = 16 << 10
				p.start()
				synctest.Wait()
				slowUntil := time.Now().Add(time.Minute)
				p.disk.Inject(func(op simdisk.Op) simdisk.Fault {
					if op.Call == simdisk.Write && time.Now().Before(slowUntil) {
						return simdisk.Fault{Delay: delay}
					}
					return simdisk.Fault{}
				})
				// Each fills a batch and is left inside a frame, until its next turn.
				const each = 4
				var producers []*peer
				for range 80 {
					producers = append(producers, p.connect().offer(bytes.Repeat(pushFrame(durable, sized("a", 5000)), each)))
				}
				for _, producer := range producers {
					producer.want(slices.Repeat([][]byte{ackFrame}, each)...)
				}
				if time.Now().Before(slowUntil) {
					t.Error("the disk was not slow for long enough to tell")
				}
			})
		})
	}
}

// countedConn counts the bytes that the server has taken.
type countedConn struct {
	net.Conn
	read *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func TestLargeFramesShareABudgetThatSmallOnesNeverWaitFor(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		p.start()
		const stallers, sent = 40, 256 << 10
		start := append(header(1, typePush, durable, 0, largestPayload), make([]byte, sent)...)
		var taken [stallers]atomic.Int64
		var stalled []*peer
		for i := range stallers {
			near, far := net.Pipe()
			p.stream.Wire.Adopt(countedConn{far, &taken[i]})
			stalled = append(stalled, (&peer{t, near}).offer(start))
			synctest.Wait()
		}
		for i := range taken {
			if got := int(taken[i].Load()); i < 3 && got != len(start) || i >= 3 && got > 64<<10 {
				t.Errorf("%d bytes were taken from producer %d; the budget has room for three such frames", got, i)
			}
		}
		began := time.Now()
		p.connect().send(pushFrame(durable, "small"), pushFrame(durable, sized("medium", 500<<10))).want(ackFrame, ackFrame)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("smaller frames waited for %v", waited)
		}
		huge := p.connect().wantSilence(10 * time.Second).offer(pushFrame(durable, sized("huge", 2<<20))).wantSilence(10 * time.Second)
		for _, producer := range stalled {
			producer.wantClosed()
		}
		huge.want(ackFrame)
	})
}

func TestLargeFramesThatWaitForMemoryAllGetTheirTurn(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		p.settings.Compression = "s2"
		p.start()
		request := pushFrame(durable, sized("a", 513<<10)) // 32 fit in the budget
		var producers []*peer
		for range 40 {
			producers = append(producers, p.connect().send(request[:100]))
		}
		for _, producer := range producers {
			producer.offer(request[100:])
		}
		for _, producer := range producers {
			producer.want(ackFrame)
		}
		if got := p.delivered(); len(got) != 40 || len(slices.Compact(got)) != 1 {
			t.Error("the sink does not have 40 equal records")
		}
	})
}

func TestProducersThatNeverReadCannotKeepTheFrameBudget(t *testing.T) {
	inBubble(t, func(_ *testing.T, p *pipeline) {
		p.start()
		for range 3 {
			// The second write passes 128 KiB of unread replies, and begins a frame.
			p.connect().send(bytes.Repeat(healthFrame, 6000)).
				send(bytes.Repeat(healthFrame, 500), header(1, typePush, durable, 0, largestPayload)).
				send([]byte("and no more"))
		}
		time.Sleep(time.Minute)
		p.connect().offer(pushFrame(durable, sized("huge", 2<<20))).want(ackFrame)
	})
}

func TestConnectionPastTheLimitIsClosedUntilOneLeaves(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		p.settings.MaxConnections = 2
		first := p.start().connect().send(healthFrame).want(healthyFrame)
		second := p.connect().send(healthFrame).want(healthyFrame)
		p.connect().wantClosed()
		p.await("the count", func() bool { return p.metric("penstock_connections_dropped_total", "limit") == 1 })
		if got := p.metric("penstock_connections"); got != 2 {
			t.Errorf("%d connections are counted as open", got)
		}
		_ = first.Close()
		p.await("its release", func() bool { return p.stream.Wire.Connections() == 1 })
		p.connect().send(pushFrame(durable, "a")).want(ackFrame)
		second.send(pushFrame(durable, "b")).want(ackFrame)
	})
}

func TestConnectionsAreSpreadOverShardsAndStayOnOne(t *testing.T) {
	overBothLinks(t, func(t *testing.T, p *pipeline) {
		p.settings.Shards, p.settings.SegmentSize = 3, 64<<10
		p.start()
		var producers []*peer
		for range 6 {
			producers = append(producers, p.connect())
		}
		for range 5 {
			for i, producer := range producers {
				producer.send(pushFrame(durable, fmt.Sprint(i))).want(ackFrame)
			}
		}
		p.delivered()
		runs := map[sinksdk.Run]string{}
		for _, record := range p.sink.kept() {
			runs[record.ID.Run()] += string(record.Payload)
		}
		for _, payloads := range runs {
			if len(runs) != 3 || payloads != strings.Repeat(payloads[:2], 5) {
				t.Fatalf("want three runs, each with all that two producers sent: %v", runs)
			}
		}
	})
}

func TestShardWhoseDiskFailsTakesNoNewConnectionsUntilItRecovers(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		p.settings.Shards, p.settings.SegmentSize = 2, 64<<10
		p.start()
		refusedOf := func(producers int) (refused []*peer) {
			for range producers {
				if producer := p.connect(); !bytes.Equal(producer.send(pushFrame(durable, "a")).receiveFrame(), ackFrame) {
					refused = append(refused, producer)
				}
			}
			return refused
		}
		p.disk.Inject(simdisk.Script(simdisk.Rule{Call: simdisk.Write, Path: p.stream.Store.Layout.Shard(0), Fault: simdisk.Fault{Kind: simdisk.IOError}}))
		unlucky := refusedOf(2)
		time.Sleep(time.Second)
		if later := refusedOf(4); len(unlucky) != 1 || len(later) > 0 || p.parts.Readiness() != nil {
			t.Fatalf("%d producers were refused, and %d once that was known; readiness: %v", len(unlucky), len(later), p.parts.Readiness())
		}
		p.disk.Inject(nil)
		time.Sleep(time.Second)
		unlucky[0].send(pushFrame(durable, "a")).want(ackFrame)
		if refused := refusedOf(2); len(refused) > 0 || p.stream.Store.Logs[0].Refusal() != nil || len(p.delivered()) != 8 {
			t.Errorf("after the repair %d were refused, and the sink has %d of 8 records", len(refused), len(p.delivered()))
		}
	})
}
