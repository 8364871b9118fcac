package bench

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-buffer/penstock/codecs/wire"
)

// load is a way of pushing.
type load struct {
	tier      wire.Durability
	producers int
	// window is the frames in flight on each connection, and batch the records
	// in each frame.
	window, batch int
	// rate, if set, sends that many frames a second on each connection, whether
	// or not acks come.
	rate int
}

// frame is made beforehand, so that producers take little from the server.
type frame struct {
	bytes   []byte
	records int
}

// framesOf ends a batch early where it would pass the protocol's limit.
func framesOf(c Corpus, l load) (frames []frame) {
	for next := 0; next < len(c.records); {
		var records [][]byte
		for size := 0; len(records) < l.batch; next++ {
			record := c.records[next%len(c.records)]
			if size += wire.RecordPrefix + len(record); size > wire.MaxPayload/2 && len(records) > 0 {
				break
			}
			records = append(records, record)
		}
		if len(records) == 1 {
			frames = append(frames, frame{wire.AppendFrame(nil, wire.Push, l.tier, records[0]), 1})
		} else {
			frames = append(frames, frame{wire.AppendPushBatch(nil, l.tier, records), len(records)})
		}
	}
	return frames
}

// round is what some time under a load gave.
type round struct {
	records int
	took    time.Duration
	// latencies has one for each frame.
	latencies []time.Duration
}

func (r round) rate() float64 { return float64(r.records) / r.took.Seconds() }

func (r round) meanLatency() (mean time.Duration) {
	for _, latency := range r.latencies {
		mean += latency
	}
	return mean / time.Duration(len(r.latencies))
}

// driver puts a load on a server, one round at a time.
type driver struct {
	load
	producers []*producer
	// close cuts the producers off, as the end of connect's context does.
	close func()
}

func (s *server) connect(ctx context.Context, l load, c Corpus) (*driver, error) {
	ctx, cancel := context.WithCancel(ctx)
	d, frames := &driver{load: l, close: cancel}, framesOf(c, l)
	for range l.producers {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Socket)
		if err != nil {
			d.close()
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		d.producers = append(d.producers, &producer{server: s, conn: conn, replies: bufio.NewReaderSize(conn, 16<<10), frames: frames})
	}
	d.seek(0)
	return d, nil
}

// seek has the next round begin that share of the way through the corpus.
func (d *driver) seek(share float64) {
	for i, p := range d.producers {
		p.first = int((share + float64(i)/float64(len(d.producers))) * float64(len(p.frames)))
	}
}

// run sends for that long, at least once, and waits for every ack.
func (d *driver) run(ctx context.Context, duration time.Duration) (round, error) {
	if d.rate > 0 {
		// A pacer sleeps on its thread, and so holds one of Go's processors.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + len(d.producers)))
	}
	var group errgroup.Group
	start := time.Now()
	for _, p := range d.producers {
		group.Go(func() error { return p.run(d.load, start, duration) })
	}
	if err := group.Wait(); err != nil || ctx.Err() != nil {
		return round{}, cmp.Or(ctx.Err(), err)
	}
	r := round{took: time.Since(start)}
	for _, p := range d.producers {
		r.records, r.latencies = r.records+p.acked, append(r.latencies, p.latencies...)
	}
	slices.Sort(r.latencies)
	return r, nil
}
