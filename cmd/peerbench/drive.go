package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience ends a wait for a server that has stopped answering.
const patience = time.Minute

// measure sends for that long, at least once, and waits for every ack. Connecting
// is not timed, and nor is each connection's first request, in which a server
// may still be setting up its side.
func (e *entrant) measure(ctx context.Context, w way, duration time.Duration) (rate float64, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s, %s: %w", e.name, w, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	batches := slices.Collect(slices.Chunk(e.records[:len(e.records)-len(e.records)%w.batch], w.batch))
	dial, conns := w.prepare(batches), make([]*connection, e.load.connections)
	for i := range conns {
		if conns[i], err = dial(ctx); err != nil {
			return 0, err
		}
		defer conns[i].close()
		if _, err := keepWindow(conns[i], 1, 0, time.Time{}); err != nil {
			return 0, err
		}
	}
	var group errgroup.Group
	var timed atomic.Int64
	start := time.Now()
	for i, conn := range conns {
		group.Go(func() error {
			acked, err := keepWindow(conn, w.window, i*len(batches)/len(conns), start.Add(duration))
			timed.Add(int64(acked * w.batch))
			return err
		})
	}
	err = group.Wait()
	e.acked += int(timed.Load()) + len(conns)*w.batch
	return float64(timed.Load()) / time.Since(start).Seconds(), err
}

// keepWindow returns the number of batches acked.
func keepWindow(conn *connection, window, first int, end time.Time) (acked int, err error) {
	for sent := 0; ; {
		if sent == 0 || time.Now().Before(end) {
			if err := conn.send(first+sent, first+acked+window); err != nil {
				return acked, err
			}
			sent = acked + window
		} else if acked == sent {
			return acked, nil
		}
		more, err := conn.await()
		if err != nil {
			return acked, err
		}
		acked += more
	}
}
