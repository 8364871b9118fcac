package wiring

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/bridge"
)

// sink is one running sink. It has its own goroutines and metrics, so it can start
// and stop while its stream runs.
type sink struct {
	*bridge.Bridge
	group     *group
	unpublish func()
}

func openSink(ctx context.Context, s *stream, plan sinkPlan) (*sink, error) {
	name, registry := plan.spec.Config.Name, prometheus.NewRegistry()
	stored, err := s.Store.OpenSink(ctx, name)
	if err != nil {
		return nil, err
	}
	b := bridge.New(bridge.Options{
		Spec: plan.spec, Sinks: plan.sinks, Store: stored, Memory: s.memory.NewSink(), Pressure: s.Store.Pressure, Random: s.Random,
		Trace: s.Traces.Delivered, Registry: registry, Log: plan.spec.Config.Log, Probe: s.Probe,
	})
	return &sink{b, newGroup(s.onPanic), s.publish(registry, prometheus.Labels{"stream": s.plan.Name, "sink": name})}, nil
}

func (s *sink) run() {
	s.group.spawn("bridge", func() { s.Run(s.group.ctx) })
	s.group.spawn("bridge", s.RunReader)
	s.Log.Info("delivering", zap.Stringer("to", s.Spec))
}

// halt ends delivery at once, and reports whether it ended in time.
func (s *sink) halt(ctx context.Context) bool {
	s.group.cancel()
	ended := s.group.wait(ctx)
	if backlog := s.Snapshot().Backlog; ended && backlog > 0 {
		s.Log.Info("records wait in the buffer for the next start", zap.Uint64("records", backlog))
	}
	return ended
}
