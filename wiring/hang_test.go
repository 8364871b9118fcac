package wiring_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk/simdisk"
	"github.com/penstock-buffer/penstock/stages"
)

// submit pushes a record without waiting for its reply.
func (r *diskRig) submit(record string, tier stages.Tier) <-chan stages.Reply {
	reply := make(chan stages.Reply, 1)
	go func() { reply <- r.stream.Hub.Submit(block.AppendRecord(nil, []byte(record)), 1, tier) }()
	synctest.Wait()
	return reply
}

// gauge returns -1 for a metric that the server does not have.
func (r *diskRig) gauge(name string) float64 {
	families, err := r.parts.Registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return -1
}

// wantHangShown follows a hang of an hour, which the next push begins.
func (r *diskRig) wantHangShown(cause string, metrics ...string) {
	t := r.t
	first := r.submit("first", stages.Durable)
	time.Sleep(1500 * time.Millisecond)
	r.wantLog("the buffer is slow", cause)
	for _, name := range metrics {
		if age := r.gauge(name); age < 1 {
			t.Errorf("%s is %v", name, age)
		}
	}
	time.Sleep(28 * time.Second)
	if err := r.parts.Readiness(); err != nil {
		t.Errorf("not ready before 30 s: %v", err)
	}
	time.Sleep(time.Second)
	if err := r.parts.Readiness(); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("readiness after 30 s is %v, want %q", err, cause)
	}
	for tier := range stages.Tier(stages.Tiers) {
		select {
		case reply := <-r.submit("refused", tier):
			if reply.Refusal == nil || reply.MaybeStored || !strings.Contains(reply.Refusal.Error(), cause) {
				t.Errorf("a %s push got %+v", tier, reply)
			}
		default:
			t.Errorf("a %s push is left waiting", tier)
		}
	}

	time.Sleep(time.Hour)
	if reply := <-first; reply.Refusal == nil {
		r.acked = append(r.acked, "first")
	}
	if err := r.parts.Readiness(); err != nil || r.gauge(metrics[0]) != 0 {
		t.Errorf("after the hang, readiness is %v and %s is %v", err, metrics[0], r.gauge(metrics[0]))
	}
	r.mustPush(4)
	r.wantAll()
	if !slices.Equal(r.got(), r.acked) {
		t.Errorf("%.10q came for the acks %.10q", r.got(), r.acked)
	}
}

func TestHungDiskIsShownAndThenRefusesPushes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		call        simdisk.Call
		path, cause string
	}{
		"a segment's sync":  {simdisk.Sync, "/shard-0/", "a sync of /data/streams/default/shard-0/"},
		"a segment's write": {simdisk.Write, "/shard-0/", "a write of /data/streams/default/shard-0/"},
		"a cursor's write":  {simdisk.Write, ".cursor", "a write of /data/streams/default/sinks/rig/"},
	} {
		onDiskRig(t, name, 1, func(_ *testing.T, r *diskRig) {
			r.setDown(false)
			r.start()
			r.mustPush(1)
			time.Sleep(5 * time.Second) // for the spares
			var struck atomic.Bool
			r.disk.Inject(func(op simdisk.Op) simdisk.Fault {
				if op.Call == c.call && strings.Contains(op.Path, c.path) && !struck.Swap(true) {
					return simdisk.Fault{Delay: time.Hour}
				}
				return simdisk.Fault{}
			})
			metrics := []string{"penstock_stall_seconds"}
			if c.call == simdisk.Sync {
				metrics = append(metrics, "penstock_wab_fsync_in_progress_seconds")
			}
			r.wantHangShown(c.cause, metrics...)
		})
	}
}

func TestStuckStageIsShownAndThenRefusesPushes(t *testing.T) {
	t.Parallel()
	for _, stuck := range []stages.Stage{stages.Queue, stages.Compress, stages.Write, stages.Fsync, stages.Ack} {
		onDiskRig(t, stuck.String(), 1, func(_ *testing.T, r *diskRig) {
			var armed atomic.Bool
			r.probe = func(stage stages.Stage) {
				if stage == stuck && armed.CompareAndSwap(true, false) {
					time.Sleep(time.Hour)
				}
			}
			r.start()
			armed.Store(true)
			r.wantHangShown("the "+stuck.String()+" stage of shard 0", "penstock_stall_seconds")
		})
	}
}
