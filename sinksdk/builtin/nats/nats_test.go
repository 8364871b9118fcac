package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/platform/testbed/killloop"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func TestContract(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		config.MaxMsgSize = 200 << 10
		sinktest.Run(t, sinktest.Subject{
			Factory: Factory(), Deduplicates: true, Poison: make([]byte, 300<<10),
			NewDestination: func(t *testing.T) sinktest.Destination {
				node := startNode(t, server.Options{})
				stream, relay := connectTo(t, node).configure(config), startFreezer(t, node)
				return sinktest.Destination{URL: relay.url, Stall: relay.freeze, Read: func() ([][]byte, error) { return stream.payloads(), nil }}
			},
		})
	})
}

func TestMessagesCarryTheRecordID(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		node := startNode(t, server.Options{})
		stream, batch := connectTo(t, node).configure(config), sinktest.Batch(slices.Repeat([]string{"x"}, maxAtomicRecords+2)...)
		deliver(t, urlOf(node), batch)
		if !slices.EqualFunc(stream.messages(), batch.Records, func(got jetstream.Msg, want sinksdk.Record) bool {
			return got.Subject() == subject && got.Headers().Get("Nats-Msg-Id") == want.ID.String() && (got.Headers().Get("Nats-Batch-Id") != "") == config.AllowAtomicPublish
		}) {
			t.Error("the messages differ from the batch in subject, ID or way of publishing")
		}
	})
}

func TestARecordOverMaxPayloadIsTooLargeAndOneAtItIsNot(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		const limit, header = 1000, len("NATS/1.0\r\nNats-Msg-Id: \r\n\r\n") + 32
		node := startNode(t, server.Options{MaxPayload: limit})
		stream, fits := connectTo(t, node).configure(config), strings.Repeat("x", limit-header)
		wantOutcome(t, urlOf(node), sinktest.Batch("a", fits, fits+"x", "b"), sinksdk.Outcome{Accepted: 2, TooLarge: true}, "max_payload of 1000")
		stream.want("[a " + fits + "]")
	})
}

func TestAFullStreamHoldsAndKeepsOrder(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		node, large := startNode(t, server.Options{}), strings.Repeat("x", 2000)
		config.MaxBytes, config.Discard = 1000, jetstream.DiscardNew
		stream, batch := connectTo(t, node).configure(config), sinktest.Batch("a", large, "b")
		wantOutcome(t, urlOf(node), batch, sinksdk.Outcome{Accepted: 1}, "maximum bytes exceeded")
		config.MaxBytes = -1
		stream.configure(config)
		deliver(t, urlOf(node), batch)
		stream.want("[a " + large + " b]")
	})
}

func TestAStoredBatchThatComesAgainInOtherSizesIsStoredOnce(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		node := startNode(t, server.Options{})
		stream, records := connectTo(t, node).configure(config), sinktest.Batch("a", "b", "c", "d", "e", "f", "g", "h").Records
		for _, part := range [][]sinksdk.Record{records[:4], records[:2], records[2:6], records[6:]} {
			deliver(t, urlOf(node), sinksdk.Batch{Records: part})
		}
		stream.want("[a b c d e f g h]")
	})
}

func TestHoldsWhileNoStreamAnswers(t *testing.T) {
	t.Parallel()
	node, batch := startNode(t, server.Options{}), sinktest.Batch("a", "b")
	wantOutcome(t, "nats://"+testbed.FreeAddr(t)+"/x", batch, expect.Held, "connection refused")
	wantOutcome(t, urlOf(node), batch, expect.Held, "no stream stores this subject")
	conn := connectTo(t, node).js.Conn()
	_, err := conn.Subscribe(subject, func(message *nats.Msg) { _ = message.Respond([]byte("{}")) })
	if err = errors.Join(err, conn.Flush()); err != nil {
		t.Fatal(err)
	}
	wantOutcome(t, urlOf(node), batch, expect.Held, "something other than a stream")
}

// The socket fills, so the client is stuck in a write and not waiting for an ack.
func TestGivesUpOnAServerThatStopsReading(t *testing.T) {
	t.Parallel()
	relay := startFreezer(t, startNode(t, server.Options{}))
	sink := sinktest.Open(t, Factory(), relay.url)
	relay.freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := sink.Write(ctx, sinktest.Batch(slices.Repeat([]string{strings.Repeat("x", 500<<10)}, 64)...))
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Write: got %v; want the context's error", err)
	}
	_ = sink.Close()
	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := sink.Open(ctx); err == nil || !strings.Contains(err.Error(), "deadline") && !strings.Contains(err.Error(), "timeout") {
		t.Errorf("Open: got %v; want a time-out", err)
	}
}

func TestBadSettingsStopTheStart(t *testing.T) {
	for _, sinkURL := range []string{"nats://h", "nats://h/a.*", "nats://h/a.>", "nats://h/a..b", "nats://h/a%20b", "nats://h/a%0D%0APUB", "nats://h/a?x=1"} {
		if _, err := Factory().New(sinktest.Config(t, Factory(), sinkURL)); err == nil {
			t.Errorf("%s was accepted", sinkURL)
		}
	}
}

func TestServerHoldsUntilTheStreamExists(t *testing.T) {
	t.Parallel()
	node := startNode(t, server.Options{})
	stream := connectTo(t, node)
	killloop.UntilMended(t, urlOf(node), "no stream stores", func() { stream.configure(jetstream.StreamConfig{}) }).ExactlyOnce(t, stream.payloads())
}

func TestServerCountsOnlyWhatAFrozenNodeConfirmed(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		node := startNode(t, server.Options{})
		stream, relay := connectTo(t, node).configure(config), startFreezer(t, node)
		killloop.WhileFrozen(t, relay.url, relay.freeze, relay.dropped.Load).ExactlyOnce(t, stream.payloads())
	})
}

func TestServerStoresOnceThroughKills(t *testing.T) {
	t.Parallel()
	node := startNode(t, server.Options{})
	stream := connectTo(t, node).configure(jetstream.StreamConfig{AllowAtomicPublish: true})
	killloop.Run(t, urlOf(node)).ExactlyOnce(t, stream.payloads())
}

func TestServerLosesNothingWhenTheLeaderOfThreeStops(t *testing.T) {
	withAndWithoutAtomic(t, func(t *testing.T, config jetstream.StreamConfig) {
		nodes, leader := startCluster(t), -1
		config.Replicas = 3
		connectTo(t, nodes[0]).configure(config)
		penstock, ledger := testbed.Serve(t, testbed.ShortDir(t), "--sink", urlOf(nodes...)+"&timeout=2s"), &killloop.Ledger{}
		stop := ledger.Load(t, penstock)
		killloop.AwaitProgress(t, penstock)
		testbed.Eventually(t, func() error {
			if leader = slices.IndexFunc(nodes, func(node *server.Server) bool { return node.JetStreamIsStreamLeader("$G", "LOGS") }); leader < 0 {
				return errors.New("the stream has no leader")
			}
			return nil
		})
		nodes[leader].Shutdown()
		stop()
		ledger.Load(t, penstock)() // some records come only after the stop
		penstock.AwaitDelivery()

		survivor := connectTo(t, nodes[(leader+1)%3])
		ledger.ExactlyOnce(t, survivor.payloads())
		if !slices.IsSortedFunc(survivor.messages(), func(a, b jetstream.Msg) int {
			return strings.Compare(a.Headers().Get(nats.MsgIdHdr), b.Headers().Get(nats.MsgIdHdr))
		}) {
			t.Error("the stream's records are out of order")
		}
	})
}

// BenchmarkPublish shows what allow_atomic gains on a stream of three replicas.
func BenchmarkPublish(b *testing.B) {
	payloads := slices.Repeat([]string{strings.Repeat("x", 137)}, maxAtomicRecords)
	for _, atomic := range []bool{false, true} {
		b.Run(fmt.Sprint("atomic=", atomic), func(b *testing.B) {
			nodes := startCluster(b)
			connectTo(b, nodes[0]).configure(jetstream.StreamConfig{Replicas: 3, AllowAtomicPublish: atomic})
			sink := sinktest.Open(b, Factory(), urlOf(nodes...))
			testbed.Eventually(b, func() error { return sink.Write(b.Context(), sinktest.Batch("ready?")) })
			for b.Loop() {
				if err := sink.Write(b.Context(), sinktest.Batch(payloads...)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*len(payloads))/b.Elapsed().Seconds(), "records/s")
		})
	}
}
