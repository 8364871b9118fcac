package fsync

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages"
)

const syncTime = 10 * time.Millisecond

// segment covers what was written before a sync began, once that sync ends.
type segment struct {
	fault error // of the next sync

	mu                      sync.Mutex
	written, synced, sealed uint64
	failure                 error
}

func (s *segment) Sync() (records uint64, bytes int64, err error) {
	s.mu.Lock()
	target := s.written
	s.mu.Unlock()
	if target == s.synced || s.failure != nil {
		return 0, 0, nil
	}
	time.Sleep(syncTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = s.fault; s.failure == nil {
		records, s.synced = target-s.synced, target
	}
	return records, 0, s.failure
}

func (s *segment) Covers(seq uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return seq <= s.synced
}

func (s *segment) Failure() error { return s.failure }
func (s *segment) Seal(bool)      { s.sealed = s.synced }

// write adds a block of two records.
func (s *segment) write() *stages.Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := &stages.Batch{First: sinksdk.Run{}.ID(s.written + 1)}
	batch.Records.Add([]byte("a"))
	batch.Records.Add([]byte("b"))
	s.written += 2
	return batch
}

type rig struct {
	*Stage
	t     *testing.T
	began time.Time
	stop  func()
}

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		stage := New(Options{Pipes: stages.NewPipes(), Observe: func(int64, time.Duration) {}, Metrics: NewMetrics(prometheus.NewRegistry())})
		var running sync.WaitGroup
		running.Go(stage.Run)
		r := &rig{stage, t, time.Now(), sync.OnceFunc(func() { close(stage.Pipes.ToFsync); running.Wait() })}
		defer r.stop()
		test(r)
	})
}

func (r *rig) send(written stages.Written) {
	r.Pipes.ToFsync <- written
	synctest.Wait()
}

func (r *rig) pushDurable(s *segment) { r.send(stages.Written{Segment: s, Batch: s.write()}) }
func (r *rig) pushBuffered(s *segment) {
	s.write()
	r.send(stages.Written{Segment: s, At: stages.Now()})
}

// wantReleased describes each batch by its first record, its time and its error.
func (r *rig) wantReleased(want ...string) {
	r.t.Helper()
	var got []string
	for range want {
		ready := <-r.Pipes.ToAck
		line := fmt.Sprint(ready.Batch.First.Seq(), " at ", time.Since(r.began))
		if ready.Batch.SyncError != nil {
			line += ": " + ready.Batch.SyncError.Error()
		}
		if got = append(got, line); !ready.Synced {
			r.t.Errorf("%s is not marked as coming from fsync", line)
		}
	}
	synctest.Wait()
	if !slices.Equal(got, want) || len(r.Pipes.ToAck) > 0 {
		r.t.Errorf("released %q and %d more, want %q", got, len(r.Pipes.ToAck), want)
	}
}

func TestBatchesWrittenDuringASyncWaitForTheNextAndShareIt(t *testing.T) {
	run(t, func(r *rig) {
		s := new(segment)
		for range 4 {
			r.pushDurable(s)
		}
		r.wantReleased("1 at 10ms", "3 at 20ms", "5 at 20ms", "7 at 20ms")
		if got := r.Metrics.Snapshot(); got != (Snapshot{Syncs: 2, Time: 2 * syncTime}) {
			r.t.Errorf("counted %+v, want two syncs", got)
		}
	})
}

func TestBatchThatTheLastSyncCoveredDoesNotWaitForAnother(t *testing.T) {
	run(t, func(r *rig) {
		s := new(segment)
		first, second := s.write(), s.write()
		r.send(stages.Written{Segment: s, Batch: first})
		r.send(stages.Written{Segment: s, Batch: second})
		r.pushDurable(s)
		r.wantReleased("1 at 10ms", "3 at 10ms", "5 at 20ms")
	})
}

func TestFailedSyncRefusesTheRestOfItsSegmentAndNotTheNext(t *testing.T) {
	run(t, func(r *rig) {
		broken := &segment{fault: errors.New("EIO")}
		r.pushDurable(broken)
		r.pushDurable(broken)
		r.Pipes.Unsealed <- struct{}{}
		r.send(stages.Written{Segment: broken, Retired: true})
		r.pushDurable(new(segment))
		r.wantReleased("1 at 10ms: EIO", "3 at 10ms: EIO", "1 at 20ms")
		if got := r.Metrics.Snapshot(); got.Failures != 1 || got.Syncs != 1 {
			r.t.Errorf("counted %+v, want one failure and one sync", got)
		}
	})
}

func TestBufferedRecordsAreSynced50msAfterTheFirstWasWritten(t *testing.T) {
	run(t, func(r *rig) {
		s := new(segment)
		s.write()
		written := stages.Now()
		time.Sleep(20 * time.Millisecond) // the news comes late
		r.send(stages.Written{Segment: s, At: written})
		r.pushBuffered(s)
		time.Sleep(30*time.Millisecond + syncTime - time.Nanosecond)
		early := s.Covers(1)
		time.Sleep(2 * time.Nanosecond)
		if early || !s.Covers(4) {
			r.t.Errorf("synced too early: %v; synced on time: %v", early, s.Covers(4))
		}
		r.wantReleased()
	})
}

func TestBufferedRecordsAreSyncedWhenTheInputEnds(t *testing.T) {
	run(t, func(r *rig) {
		s := new(segment)
		r.pushBuffered(s)
		r.stop()
		if !s.Covers(2) {
			r.t.Error("they were left unsynced")
		}
	})
}

func TestRetiredSegmentIsSyncedAndSealedBeforeItsTokenIsReturned(t *testing.T) {
	run(t, func(r *rig) {
		s := new(segment)
		r.pushBuffered(s)
		r.Pipes.Unsealed <- struct{}{}
		r.send(stages.Written{Segment: s, Retired: true})
		during := len(r.Pipes.Unsealed)
		time.Sleep(time.Second) // past the timer of its buffered records
		r.stop()
		if during != 1 || len(r.Pipes.Unsealed) != 0 || s.sealed != 2 {
			r.t.Errorf("%d tokens during the sync and %d after; sealed at record %d", during, len(r.Pipes.Unsealed), s.sealed)
		}
	})
}
