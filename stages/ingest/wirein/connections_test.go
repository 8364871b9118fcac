package wirein_test

import (
	"bytes"
	"testing"
	"time"
)

func TestProducerThatNeverReadsStallsOnlyItself(t *testing.T) {
	overBothLinks(t, func(t *testing.T, r *rig) {
		const flood = 60_000 // their acks are far more than a socket holds
		deaf := r.start().connect().offer(bytes.Repeat(pushFrame(buffered, "x"), flood))
		other, pushes := r.connect(), 0
		read := func() int { return r.metric("penstock_records_accepted_total", "buffered") }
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
		if got := len(r.stored()); got != flood+pushes {
			t.Errorf("the store has %d records, want %d", got, flood+pushes)
		}
	})
}

func TestProducerThatLeavesWithRepliesUnreadIsReleased(t *testing.T) {
	overBothLinks(t, func(_ *testing.T, r *rig) {
		deaf := r.start().connect().offer(bytes.Repeat(healthFrame, 60_000)).want(healthyFrame)
		time.Sleep(moment)
		_ = deaf.Close()
		r.await("its release", func() bool { return r.server.Connections() == 0 })
	})
}

func TestRefusedProducerThatNeverReadsIsReleased(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		r.start().connect().send(make([]byte, 16))
		r.await("its release", func() bool { return r.server.Connections() == 0 })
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
			inBubble(t, func(t *testing.T, r *rig) {
				idle := r.start().connect()
				began := time.Now()
				stalled := r.connect().send(pushFrame(durable, "whole"), start).want(ackFrame)
				r.connect().send(pushFrame(durable, "other")).want(ackFrame)
				stalled.wantSilence(20 * time.Second).send([]byte("R")) // a trickle buys no time
				stalled.wantClosed()
				if took := time.Since(began); took < 30*time.Second || took > 32*time.Second {
					t.Errorf("closed after %v", took)
				}
				if got := r.metric("penstock_connections_dropped_total", "slow_frame"); got != 1 {
					t.Errorf("counted %d slow frames", got)
				}
				idle.wantSilence(time.Hour).send(pushFrame(durable, "idle")).want(ackFrame)
				r.wantStored("whole", "other", "idle")
			})
		})
	}
}

func TestEachFrameHasItsOwn30s(t *testing.T) {
	inBubble(t, func(_ *testing.T, r *rig) {
		request := pushFrame(durable, "a")
		producer := r.start().connect().send(request[:5])
		for range 4 {
			producer.wantSilence(29*time.Second).send(request[5:], request[:5]).want(ackFrame)
		}
	})
}

func TestConnectionPastTheLimitIsClosedUntilOneLeaves(t *testing.T) {
	overBothLinks(t, func(t *testing.T, r *rig) {
		r.maxConnections = 2
		first := r.start().connect().send(healthFrame).want(healthyFrame)
		second := r.connect().send(healthFrame).want(healthyFrame)
		r.connect().wantClosed()
		r.await("the count", func() bool { return r.metric("penstock_connections_dropped_total", "limit") == 1 })
		if got := r.metric("penstock_connections"); got != 2 {
			t.Errorf("%d connections are counted as open", got)
		}
		_ = first.Close()
		r.await("its release", func() bool { return r.server.Connections() == 1 })
		r.connect().send(pushFrame(durable, "a")).want(ackFrame)
		second.send(pushFrame(durable, "b")).want(ackFrame)
	})
}
