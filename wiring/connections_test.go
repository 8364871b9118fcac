package wiring_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

func TestSlowDiskDoesNotCountAgainstAFrame(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{900 * time.Millisecond, 25 * time.Second} {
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
