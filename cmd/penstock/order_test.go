package main_test

import (
	"crypto/rand"
	"io"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

func isAcked(t *testing.T, conn net.Conn) bool {
	t.Helper()
	frame := make([]byte, wire.HeaderSize)
	_, err := io.ReadFull(conn, frame)
	must(t, err)
	header, _ := wire.ParseHeader(frame, wire.MaxReplyPayload)
	_, err = io.CopyN(io.Discard, conn, int64(header.FrameSize()-wire.HeaderSize))
	must(t, err)
	return header.Type == wire.Ack
}

// push relies on this to keep several batches in flight.
func TestASmallPushDoesNotOvertakeOneRefusedAtTheCap(t *testing.T) {
	t.Parallel()
	unread := filepath.Join(t.TempDir(), "pipe")
	must(t, unix.Mkfifo(unread, 0o600))
	server := testbed.Serve(t, testbed.ShortDir(t), "--max-disk", "8MiB", "--compression", "zlib", "--compact-after", "off", "--sink", "file://"+unread)
	conn, err := net.Dial("unix", server.Socket)
	must(t, err)
	defer func() { _ = conn.Close() }()
	// The large one is a batch of its own, and is slow to compress.
	noise := make([]byte, 900<<10)
	_, _ = rand.Read(noise)
	large := wire.AppendFrame(nil, wire.Push, wire.Durable, noise)
	pair := wire.AppendFrame(large, wire.Push, wire.Durable, []byte("small"))
	for range 20 {
		_, err := conn.Write(pair)
		must(t, err)
		if largeAcked, smallAcked := isAcked(t, conn), isAcked(t, conn); !largeAcked {
			if smallAcked {
				t.Error("the small push was stored ahead of the large one")
			}
			return
		}
	}
	t.Error("the cap was never reached")
}
