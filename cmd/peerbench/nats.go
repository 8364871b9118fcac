package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const natsSubject = "records"

// natsURL is the server's address. NATS has no Unix socket.
type natsURL string

func startNATS(ctx context.Context, y *yard) (*system, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var url natsURL
	dir := filepath.Join(y.dir, "nats")
	serve := exec.Command(self, natsArgument, dir)
	err = y.start(ctx, serve, syscall.SIGTERM, func() (err error) {
		if url, err = announcedURL(dir, serve); err == nil {
			_, err = url.takeCount(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// JetStream syncs once for each message, or once for an atomic batch.
	return &system{
		name:      "NATS " + server.VERSION,
		methods:   []method{{"publish", isSingle, url.prepare}, {"atomic batch", isBatch, url.prepare}},
		takeCount: url.takeCount,
	}, nil
}

// takeCount also creates the stream.
func (url natsURL) takeCount(ctx context.Context) (int, error) {
	conn, err := nats.Connect(string(url))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	api, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	if err != nil {
		return 0, err
	}
	stream, err := api.CreateStream(ctx, jetstream.StreamConfig{Name: natsSubject, Storage: jetstream.FileStorage, AllowAtomicPublish: true})
	if err != nil {
		return 0, err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	return int(info.State.Msgs), stream.Purge(ctx)
}

func (url natsURL) prepare(batches [][][]byte) dialer {
	return func(ctx context.Context) (*connection, error) {
		conn, err := nats.Connect(string(url), nats.NoReconnect())
		if err != nil {
			return nil, err
		}
		acks, err := conn.SubscribeSync(nats.NewInbox())
		if err != nil {
			conn.Close()
			return nil, err
		}
		send := func(from, to int) (err error) {
			for ; from < to && err == nil; from++ {
				err = publish(conn, acks.Subject, batches[from%len(batches)])
			}
			return err
		}
		return &connection{send, func() (int, error) { return awaitNATSAck(ctx, acks) }, conn.Close}, nil
	}
}

// publish sends several records as an atomic batch, and asks for a reply to the
// last message only.
func publish(conn *nats.Conn, inbox string, records [][]byte) error {
	if len(records) == 1 {
		return conn.PublishRequest(natsSubject, inbox, records[0])
	}
	sequence := []string{""}
	message := nats.Msg{Subject: natsSubject, Header: nats.Header{server.JSBatchId: {nats.NewInbox()[len(nats.InboxPrefix):]}, server.JSBatchSeq: sequence}}
	for i, record := range records {
		if sequence[0], message.Data = strconv.Itoa(i+1), record; i == len(records)-1 {
			message.Reply, message.Header[server.JSBatchCommit] = inbox, []string{"1"}
		}
		if err := conn.PublishMsg(&message); err != nil {
			return err
		}
	}
	return nil
}

func awaitNATSAck(ctx context.Context, acks *nats.Subscription) (int, error) {
	ack, err := acks.NextMsgWithContext(ctx)
	switch {
	case err != nil:
		return 0, err
	case len(ack.Data) == 0:
		return 0, errors.New("an ack is empty")
	case bytes.Contains(ack.Data, []byte(`"error"`)):
		return 0, fmt.Errorf("a message was refused: %s", ack.Data)
	}
	return 1, nil
}
