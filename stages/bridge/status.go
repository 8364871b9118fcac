package bridge

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/penstock-buffer/penstock/codecs/setting"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// Snapshot is the state of one sink.
type Snapshot struct {
	Name string
	// Holding says that the last attempt failed.
	Holding bool
	// LastError stays after the sink has recovered.
	LastError   string
	LastErrorAt time.Time
	// Remedy is a command that may end the hold, or "".
	Remedy string
	// RejectedInARow counts the dead letters since a record was last delivered.
	RejectedInARow uint64
	// Backlog includes requeued dead letters.
	Backlog uint64
	// Oldest is when the oldest waiting record was received, or zero.
	Oldest      time.Time
	Delivered   uint64
	DeadLetters deadletter.Totals
}

// Snapshot may be called from any goroutine.
func (b *Bridge) Snapshot() Snapshot {
	var s Snapshot
	b.status.locked(func() { s = b.status.Snapshot })
	s.Name, s.Backlog = b.Spec.Config.Name, uint64(s.DeadLetters.Requeued)+b.Store.Backlog()
	reader := b.reader.Status()
	s.Oldest = earlier(s.Oldest, reader.Oldest)
	if s.Backlog == 0 {
		s.Oldest = time.Time{}
	}
	if reader.Error != nil && !s.Holding {
		s.Holding, s.LastError, s.LastErrorAt = true, b.describeReadError(reader.Error), reader.ErrorSince
	}
	return s
}

// status is the part of a Snapshot that the loop keeps.
type status struct {
	mu sync.Mutex
	Snapshot
	heldSince time.Time
	holdLog   *rate.Sometimes
}

func (s *status) locked(access func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	access()
}

// hold calls log for a new hold. For a changed cause it does so once a minute at
// most, since ports and IDs can make each error's text differ.
func (s *status) hold(cause, remedy string, log func()) {
	var limiter *rate.Sometimes
	s.locked(func() {
		isNews := !s.Holding || cause != s.LastError
		s.LastError, s.LastErrorAt, s.Remedy = cause, time.Now(), remedy
		if !s.Holding {
			s.Holding, s.heldSince, s.holdLog = true, s.LastErrorAt, &rate.Sometimes{Interval: time.Minute}
		}
		if isNews {
			limiter = s.holdLog
		}
	})
	if limiter != nil {
		limiter.Do(log)
	}
}

func (s *status) resume() (lasted time.Duration, wasHolding bool) {
	s.locked(func() {
		lasted, wasHolding = time.Since(s.heldSince), s.Holding
		s.Holding, s.Remedy = false, ""
	})
	return lasted, wasHolding
}

func (s *status) addDelivered(records int) {
	s.locked(func() { s.Delivered, s.RejectedInARow = s.Delivered+uint64(records), 0 })
}

func (s *status) addRejected(records int, t deadletter.Totals) {
	s.locked(func() { s.RejectedInARow, s.DeadLetters = s.RejectedInARow+uint64(records), t })
}

func (s *status) setOldest(a, b time.Time) { s.locked(func() { s.Oldest = earlier(a, b) }) }

// earlier takes a zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (s *status) setDeadLetters(t deadletter.Totals) { s.locked(func() { s.DeadLetters = t }) }

// describeReadError adds the remedy for a segment that never reads again.
func (b *Bridge) describeReadError(err error) string {
	unreadable, ok := errors.AsType[*wab.UnreadableError](err)
	if !ok {
		return err.Error()
	}
	command := b.commandLine("skip")
	if !unreadable.NextTime.IsZero() {
		command += " --until " + unreadable.NextTime.Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("%s; if the file is lost for good, give it up with `%s`", err, command)
}

func (b *Bridge) commandLine(verb string) string {
	command := "penstock sink " + verb + " " + b.Spec.Config.Name
	if b.Spec.Config.Stream != setting.DefaultStream {
		command += " --stream " + b.Spec.Config.Stream
	}
	return command
}
