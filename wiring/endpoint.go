package wiring

import (
	"net"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/ingest"
)

// endpoint is a transport with its listeners. Its zero value is off.
type endpoint struct {
	transport ingest.Transport
	listeners []net.Listener
}

func (e *endpoint) serve(listener net.Listener, address string, log *zap.Logger) {
	e.listeners = append(e.listeners, listener)
	go e.transport.Serve(listener)
	log.Info("listening", zap.String("on", address))
}

func (e *endpoint) stop() {
	for _, listener := range e.listeners {
		_ = listener.Close()
	}
	e.listeners = nil
	if e.transport != nil {
		e.transport.Stop()
	}
}

func (e *endpoint) close() {
	e.stop()
	if e.transport != nil {
		e.transport.Close()
	}
}
