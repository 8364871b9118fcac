// Package watch notices disk operations and stages that are still running. Times
// that are taken when an operation ends say nothing of one that never does.
package watch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages"
)

const (
	warnAfter   = time.Second
	refuseAfter = 30 * time.Second
	// recheck is how often a slow task is looked at, to see that it has ended.
	recheck = 100 * time.Millisecond
)

// Kind says what follows from a task that hangs.
type Kind uint8

// The kinds.
const (
	// Read is only warned of. It holds up one sink, and pushes can still be stored.
	Read Kind = iota
	// Change, Sync and Stage also have pushes refused.
	Change
	Sync
	Stage
)

// Task is something that one goroutine does, perhaps again and again.
type Task struct {
	stages.Activity
	Kind Kind
	// Name is the operation or the stage, and Subject its file or shard.
	Name, Subject string
}

// Start is Begin at the present moment.
func (t *Task) Start() { t.Begin(stages.Now()) }

// Watch looks after one stream's tasks.
type Watch struct {
	log   *zap.Logger
	stall atomic.Pointer[error]

	mu    sync.Mutex
	tasks map[*Task]struct{}
}

// New registers the metrics.
func New(registry prometheus.Registerer, log *zap.Logger) *Watch {
	w := &Watch{log: log, tasks: map[*Task]struct{}{}}
	gauge := func(name, help string, from, to Kind) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			_, age := w.oldest(from, to)
			return age.Seconds()
		})
	}
	gauge("penstock_wab_fsync_in_progress_seconds", "Age of the oldest sync that is still running, or 0.", Sync, Sync)
	gauge("penstock_stall_seconds", "Age of the oldest disk operation or stage's work that is still running, or 0.", Read, Stage)
	return w
}

// Add watches a task until it is removed.
func (w *Watch) Add(kind Kind, name, subject string) *Task {
	task := &Task{Kind: kind, Name: name, Subject: subject}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tasks[task] = struct{}{}
	return task
}

// Remove ends the watch on tasks.
func (w *Watch) Remove(tasks ...*Task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, task := range tasks {
		delete(w.tasks, task)
	}
}

// Stall returns why pushes are refused, if a task has hung for that long.
func (w *Watch) Stall() error {
	if stall := w.stall.Load(); stall != nil {
		return *stall
	}
	return nil
}

// Slow describes what has been running for long enough to be warned of, or is "".
func (w *Watch) Slow() string {
	if task, age := w.oldest(Read, Stage); age >= warnAfter {
		return fmt.Sprint(w.describe(Read, task), " in ", age.Round(time.Second))
	}
	return ""
}

// oldest looks at the running tasks of a range of kinds.
func (w *Watch) oldest(from, to Kind) (oldest *Task, age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := stages.Now()
	for task := range w.tasks {
		if running := task.RunningFor(now); from <= task.Kind && task.Kind <= to && running > age {
			oldest, age = task, running
		}
	}
	return oldest, age
}

// describe names the disk operation if one is slow, since a stage that waits for
// it is only the symptom.
func (w *Watch) describe(from Kind, symptom *Task) string {
	if task, age := w.oldest(from, Sync); age >= warnAfter/2 {
		return fmt.Sprintf("the disk has not finished a %s of %s", task.Name, task.Subject)
	}
	return fmt.Sprintf("the %s stage of %s has not finished its work", symptom.Name, symptom.Subject)
}

// Run watches until the context ends. It calls changed when Stall does.
func (w *Watch) Run(ctx context.Context, changed func()) {
	timer := time.NewTimer(warnAfter)
	defer timer.Stop()
	for warned := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		task, age := w.oldest(Read, Stage)
		switch slow := age >= warnAfter; {
		case slow && !warned:
			w.log.Warn("the buffer is slow", zap.String("cause", w.describe(Read, task)), zap.Duration("after", age.Round(time.Millisecond)))
		case !slow && warned:
			w.log.Info("the buffer is no longer slow")
		}
		warned = age >= warnAfter
		if w.judgeStall() {
			changed()
		}
		// With nothing slow, the next look is when the oldest task could become so.
		timer.Reset(max(warnAfter-age, recheck))
	}
}

// judgeStall reports whether a stall has begun or ended.
func (w *Watch) judgeStall() bool {
	task, age := w.oldest(Change, Stage)
	switch stalled := age >= refuseAfter; {
	case stalled == (w.Stall() != nil):
		return false
	case stalled:
		stall := fmt.Errorf("%s in %s; look at the kernel's log and the drive", w.describe(Change, task), refuseAfter)
		w.log.Warn("refusing pushes; they can be retried", zap.Error(stall))
		w.stall.Store(&stall)
	default:
		w.log.Info("accepting pushes again")
		w.stall.Store(nil)
	}
	return true
}
