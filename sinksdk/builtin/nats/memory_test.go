package nats

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func TestASinkKeepsNoCopyOfALargeRecord(t *testing.T) {
	node := startNode(t, server.Options{MaxPayload: 2 * expect.Large})
	// A stream would keep the record in this process, so only its ack is played.
	conn, err := nats.Connect(node.ClientURL())
	expect.NoError(t, err)
	defer conn.Close()
	_, err = conn.Subscribe(subject, func(message *nats.Msg) { _ = message.Respond([]byte(`{"stream":"LOGS"}`)) })
	expect.NoError(t, err)
	expect.NoError(t, conn.Flush())

	sink, before := sinktest.Open(t, Factory(), urlOf(node)), expect.LiveHeap()
	expect.NoError(t, sink.Write(t.Context(), sinktest.Batch(expect.Noise(expect.Large))))
	expect.NoError(t, sink.Write(t.Context(), sinktest.Batch("the sink goes on")))
	// The server is in this process, and lets go of its copy a moment after the hang-up.
	testbed.Eventually(t, func() error {
		if kept := expect.LiveHeap() - before; kept > expect.Large/2 {
			return fmt.Errorf("%d KiB are kept", kept>>10)
		}
		return nil
	})
	runtime.KeepAlive(sink)
}
