package wirein_test

import (
	"bytes"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

func TestClosedConnectionsHoldNoMemory(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		var served []weak.Pointer[struct{ net.Conn }]
		for range 50 {
			near, far := net.Pipe()
			wrapped := &struct{ net.Conn }{far}
			served = append(served, weak.Make(wrapped))
			r.server.Adopt(wrapped)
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
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		const stallers, sent = 40, 256 << 10
		start := append(header(1, typePush, durable, 0, largestPayload), make([]byte, sent)...)
		var taken [stallers]atomic.Int64
		var stalled []*peer
		for i := range stallers {
			near, far := net.Pipe()
			r.server.Adopt(countedConn{far, &taken[i]})
			stalled = append(stalled, (&peer{t, near}).offer(start))
			synctest.Wait()
		}
		for i := range taken {
			if got := int(taken[i].Load()); i == 0 && got != len(start) || i > 0 && got > 64<<10 {
				t.Errorf("%d bytes were taken from producer %d; the budget has room for one such frame", got, i)
			}
		}
		began := time.Now()
		r.connect().send(pushFrame(durable, "small"), pushFrame(durable, sized("medium", 500<<10))).want(ackFrame, ackFrame)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("smaller frames waited for %v", waited)
		}
		huge := r.connect().wantSilence(10 * time.Second).offer(pushFrame(durable, sized("huge", 2<<20))).wantSilence(10 * time.Second)
		for _, producer := range stalled {
			producer.wantClosed()
		}
		huge.want(ackFrame)
	})
}

func TestLargeFramesThatWaitForMemoryAllGetTheirTurn(t *testing.T) {
	overBothLinks(t, func(t *testing.T, r *rig) {
		r.start()
		request := pushFrame(durable, sized("a", 513<<10)) // 16 fit in the budget
		var producers []*peer
		for range 40 {
			producers = append(producers, r.connect().send(request[:100]))
		}
		for _, producer := range producers {
			producer.offer(request[100:])
		}
		for _, producer := range producers {
			producer.want(ackFrame)
		}
		if got := r.stored(); len(got) != 40 || len(slices.Compact(got)) != 1 {
			t.Error("the store does not have 40 equal records")
		}
	})
}

func TestProducersThatNeverReadCannotKeepTheFrameBudget(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.start()
		for range 3 {
			// The second write passes 128 KiB of unread replies, and begins a frame.
			r.connect().send(bytes.Repeat(healthFrame, 6000)).
				send(bytes.Repeat(healthFrame, 500), header(1, typePush, durable, 0, largestPayload)).
				send([]byte("and no more"))
		}
		time.Sleep(time.Minute)
		r.connect().offer(pushFrame(durable, sized("huge", 2<<20))).want(ackFrame)
	})
}

func TestStalledSmallFramesAreBoundedAndOneThatWaitsIsNeverDropped(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.maxConnections = 2000
		r.start()
		request := pushFrame(durable, sized("a", 60_000))
		var taken atomic.Int64
		for range 1000 {
			near, far := net.Pipe()
			r.server.Adopt(countedConn{far, &taken})
			(&peer{t, near}).offer(request[:len(request)-1])
			synctest.Wait()
		}
		// A connection in memory reads 16 KiB ahead by itself.
		if most := int64(8<<20 + 1000*(16<<10)); taken.Load() > most {
			t.Errorf("%d bytes were taken, want %d at most", taken.Load(), most)
		}
		began := time.Now()
		r.connect().send(pushFrame(durable, "tiny")).want(ackFrame)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("a tiny frame waited for %v", waited)
		}
		r.connect().offer(request).want(ackFrame)
		if waited := time.Since(began); waited < 30*time.Second {
			t.Errorf("it waited only %v, which does not show that it outlasts a frame's time", waited)
		}
		time.Sleep(time.Minute)
	})
}

func TestRepliesOwedToProducersThatNeverReadAreBoundedTogether(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.maxConnections = 2000
		r.start()
		const deaf = 300
		flood := bytes.Repeat(pushFrame(buffered, "x"), 10_000)
		for range deaf {
			r.connect().offer(flood)
			synctest.Wait()
		}
		// Each alone may be owed 128 KiB.
		if owed := len(r.stored()) * len(ackFrame); owed > 8<<20+deaf*(4<<10) {
			t.Errorf("%d bytes of acks are owed", owed)
		}
		r.connect().offer(flood).want(slices.Repeat([][]byte{ackFrame}, 10_000)...)
	})
}
