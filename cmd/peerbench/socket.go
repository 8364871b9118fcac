package main

import (
	"bufio"
	"context"
	"net"
)

// socketDialer sends encoded requests over a Unix socket. Penstock and Redis are
// both driven through it, so neither pays for a client library. readAck reads all
// the replies to one request.
func socketDialer(path string, requests [][]byte, batch int, readAck func(*bufio.Reader) error) dialer {
	return func(ctx context.Context) (*connection, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err != nil {
			return nil, err
		}
		hangUp := func() { _ = conn.Close() }
		context.AfterFunc(ctx, hangUp)
		var joined []byte
		send := func(from, to int) error {
			out := requests[from%len(requests)]
			if to-from > 1 {
				for joined = joined[:0]; from < to; from++ {
					joined = append(joined, requests[from%len(requests)]...)
				}
				out = joined
			}
			_, err := conn.Write(out)
			return err
		}
		// The acks of single records that have arrived together are taken together,
		// so that their successors leave in one write too.
		replies := bufio.NewReaderSize(conn, 64<<10)
		await := func() (acked int, err error) {
			for more := true; more; more = batch == 1 && replies.Buffered() > 0 {
				if err := readAck(replies); err != nil {
					return acked, err
				}
				acked++
			}
			return acked, nil
		}
		return &connection{send, await, hangUp}, nil
	}
}
