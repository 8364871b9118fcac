// Package httpin takes records over HTTP, and gives them the same acks as the
// wire protocol does.
//
// A request goes through three steps, each with memory of its own: its body is
// received as it was sent, then unpacked and cut into records, then submitted
// as one block. A client sets the pace of the first step alone, so one that
// stalls holds nothing that the later steps need.
package httpin

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/penstock-buffer/penstock/stages"
)

const (
	// headerTime covers a TLS handshake, and then a request's headers.
	headerTime = 10 * time.Second
	idleTime   = 2 * time.Minute
	maxHeader  = 16 << 10
	// farewellTime is how long Close waits for answers to be sent.
	farewellTime = time.Second
)

// Stream is where a request's records go.
type Stream struct {
	// Submit stores encoded records, all or none, and waits for the outcome.
	Submit func(records []byte, count int, tier stages.Tier) stages.Reply
	// MaxBody limits a body once it is unpacked.
	MaxBody int
	// MaxEncoded limits its records with their lengths, which for the shortest
	// lines is two and a half times as much.
	MaxEncoded int64
}

// Options are what a Server is made from.
type Options struct {
	Streams map[string]Stream
	// With Token or TakesCertificates, a request must show one of the two.
	Token             *Token
	TakesCertificates bool
	MaxConnections    int
	Registry          prometheus.Registerer
	Log               *zap.Logger
}

// Server answers POST /v1/records.
type Server struct {
	Options
	http        http.Server
	connections atomic.Int64
	requests    *prometheus.CounterVec
	// quiet logs each message once in ten seconds, since clients can cause them.
	quiet *zap.Logger

	bodies       bodyMemory
	light, heavy *lane

	running context.Context
	stop    context.CancelFunc
}

// New returns a server that has no listener yet.
func New(options Options) *Server {
	s := &Server{Options: options, bodies: newBodyMemory(), light: newLightLane(), heavy: newHeavyLane()}
	s.running, s.stop = context.WithCancel(context.Background())
	s.quiet = s.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 1, 0)
	}))
	s.requests = promauto.With(s.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "penstock_http_requests_total", Help: "Requests to HTTP ingest, by the status of their reply.",
	}, []string{"stream", "code"})
	for name := range s.Streams {
		s.requests.WithLabelValues(name, "200")
		s.requests.WithLabelValues(name, "503")
	}
	s.http = http.Server{
		Handler: http.HandlerFunc(s.handle), ConnState: s.limitConnections, ErrorLog: log.New(connectionLog{s.quiet}, "", 0),
		ReadHeaderTimeout: headerTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeader, DisableGeneralOptionsHandler: true,
		Protocols: new(http.Protocols),
	}
	// One request at a time on a connection, so their limit bounds both.
	s.http.Protocols.SetHTTP1(true)
	return s
}

// Serve answers requests until the listener is closed.
func (s *Server) Serve(listener net.Listener) {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		s.Log.Error("HTTP ingest failed", zap.Error(err))
	}
}

func (s *Server) limitConnections(conn net.Conn, state http.ConnState) {
	switch {
	case state == http.StateClosed:
		s.connections.Add(-1)
	case state == http.StateNew && s.connections.Add(1) > int64(s.MaxConnections):
		_ = conn.Close()
		s.quiet.Warn("closed an HTTP connection, since the limit of --max-connections is reached")
	}
}

// Stop refuses every request that has not been submitted. It does not wait.
func (s *Server) Stop() {
	s.stop()
	s.http.SetKeepAlivesEnabled(false)
}

// Close lets the last answers go out, and then cuts off whoever is still
// sending. It comes after the streams have answered, and may be repeated.
func (s *Server) Close() {
	s.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

// connectionLog takes what net/http has to say, mostly of failed handshakes.
type connectionLog struct{ log *zap.Logger }

func (c connectionLog) Write(line []byte) (int, error) {
	c.log.Warn("closed an HTTP connection", zap.String("error", strings.TrimSpace(string(line))))
	return len(line), nil
}
