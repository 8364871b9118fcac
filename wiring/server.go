package wiring

import (
	"context"
	"errors"
	"sync/atomic"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/wiring/config"
)

// Server is a running Penstock. It fixes the order in which its streams start and
// stop; fx only says when.
type Server struct {
	shared     *shared
	shutdowner fx.Shutdowner
	plans      []streamPlan
	folder     *store.Folder
	streams    []*stream
	listeners  listeners
	failure    atomic.Pointer[error]
}

func newServer(sh *shared, shutdowner fx.Shutdowner, plans []streamPlan) (*Server, error) {
	s := &Server{shared: sh, shutdowner: shutdowner, plans: plans, listeners: listeners{shared: sh}}
	sh.onPanic = s.fail
	for _, plan := range plans {
		if err := plan.newSinks(sh); err != nil {
			return nil, err
		}
	}
	return s, sh.divideLimits(plans)
}

// Reload takes the compression setting, and reads the certificates and the HTTP
// token again. What fails to load stays as it was. Other settings need a restart.
func (s *Server) Reload(settings config.Config) error {
	return errors.Join(s.shared.setCompression(settings.Compression), s.listeners.reload())
}

func (s *Server) start(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return errors.Join(err, s.close())
	}
	for _, stream := range s.streams {
		stream.run()
	}
	if err := s.listeners.accept(s.streams); err != nil {
		s.cancelDelivery()
		return errors.Join(err, s.stop(context.WithoutCancel(ctx)))
	}
	return nil
}

// open does all that can fail before any goroutine needs stopping.
func (s *Server) open(ctx context.Context) (err error) {
	if err := s.listeners.check(s.plans); err != nil {
		return err
	}
	if s.folder, err = store.Lock(s.shared.FS, s.shared.settings.DataDir); err != nil {
		return err
	}
	if err := s.listeners.bind(s.plans); err != nil {
		return err
	}
	if err := forgetLeftovers(ctx, s.folder, s.plans, s.shared.log); err != nil {
		return err
	}
	for _, plan := range s.plans {
		opened, err := openStream(ctx, s.shared, s.folder, plan)
		if err != nil {
			return err
		}
		s.streams, s.shared.parts.Streams = append(s.streams, opened), append(s.shared.parts.Streams, opened.Stream)
	}
	return nil
}

// fail cuts every producer off, since its replies may never come, and asks the
// application to stop. The next start recovers as from a crash.
func (s *Server) fail(cause error, stack []byte) {
	s.shared.log.Error("stopping after an internal error; no acked record is lost", zap.Error(cause), zap.ByteString("stack", stack))
	if !s.failure.CompareAndSwap(nil, &cause) {
		return
	}
	for _, stream := range s.streams {
		stream.abort()
	}
	_ = s.shutdowner.Shutdown(fx.ExitCode(1)) // fails only if a signal is already waiting
}

func (s *Server) failed() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Drain stops taking pushes and delivers the backlog, through any outage. It
// returns nil once every sink has every record. Only the application's stop
// may follow it.
func (s *Server) Drain(ctx context.Context) error {
	if !s.stopIngest(ctx) || !s.finishDelivery(ctx, true) {
		return errors.New("stopped before the backlog was delivered; the rest stays in the buffer")
	}
	return s.failed()
}

var errStopLate = errors.New("the disk did not answer in time for a clean stop; the next start recovers as from a crash")

// stop is one fx hook, so that no time-out can skip a step. The last sync comes
// first, so a stuck sink cannot cost it.
func (s *Server) stop(ctx context.Context) error {
	inTime := s.stopIngest(ctx)
	if inTime {
		draining, cancel := context.WithTimeout(ctx, s.shared.settings.DrainOnStop)
		defer cancel()
		s.finishDelivery(draining, false)
	}
	s.cancelDelivery()
	for _, stream := range s.streams {
		stream.upkeep.cancel()
		inTime = inTime && stream.halt(ctx)
	}
	if !inTime {
		s.listeners.close() // the lock stays, since a stage may still be writing
		return errStopLate
	}
	return errors.Join(s.failed(), s.close())
}

func (s *Server) stopIngest(ctx context.Context) bool {
	s.listeners.web.stop()
	for _, stream := range s.streams {
		stream.stopIngest()
	}
	ended := true
	for _, stream := range s.streams {
		ended = stream.awaitIngest(ctx) && ended
	}
	return ended
}

func (s *Server) sinks() (all []*sink) {
	for _, stream := range s.streams {
		all = append(all, stream.sinks...)
	}
	return all
}

func (s *Server) finishDelivery(ctx context.Context, patient bool) bool {
	for _, sink := range s.sinks() {
		sink.Finish(patient)
	}
	for _, sink := range s.sinks() {
		if !sink.group.wait(ctx) {
			return false
		}
	}
	return true
}

func (s *Server) cancelDelivery() {
	for _, sink := range s.sinks() {
		sink.group.cancel()
	}
}

// close gives up the lock last, so that a successor cannot bind a socket that
// this server is about to remove.
func (s *Server) close() error {
	s.listeners.close()
	for _, stream := range s.streams {
		stream.close()
	}
	if s.folder == nil {
		return nil
	}
	return s.folder.Close()
}
