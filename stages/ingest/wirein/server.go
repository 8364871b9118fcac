// Package wirein is the transport for weir's wire protocol, over Unix sockets
// and TLS. The queue's goroutine reads frames straight into its batch, and the
// ack stage's goroutine writes the replies, so a push wakes no goroutine here.
package wirein

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/penstock-buffer/penstock/stages/ingest"
	"github.com/penstock-buffer/penstock/stages/memory"
)

const (
	handshakeTime = 10 * time.Second
	acceptPause   = 50 * time.Millisecond
	// closeTime is how long Close waits for producers to read their replies.
	closeTime = time.Second
)

// Options are what a Server is made from.
type Options struct {
	Hub            *ingest.Hub
	MaxConnections int
	Admission      *ingest.Admission
	Memory         *memory.Stream
	// MaxPayload is the largest payload of a frame.
	MaxPayload int
	Registry   prometheus.Registerer
	Log        *zap.Logger
}

// Server is the wire protocol's ingest.Transport for one stream.
type Server struct {
	Options
	shards   []*shard
	admitted atomic.Int64 // includes connections that are still in their handshake
	dropped  *prometheus.CounterVec
	// warnings keeps a flood of bad connections out of the log.
	warnings rate.Sometimes

	mu    sync.Mutex
	conns map[*conn]func() // each with its way to leave the count
	// emptied gets a signal when the last connection closes.
	emptied chan struct{}
}

// New returns a server that has no listener yet.
func New(options Options) *Server {
	s := &Server{Options: options, warnings: rate.Sometimes{Interval: 10 * time.Second}, conns: map[*conn]func(){}, emptied: make(chan struct{}, 1)}
	for _, source := range s.Hub.Sources {
		s.shards = append(s.shards, newShard(s, source))
	}
	with := promauto.With(s.Registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "penstock_connections", Help: "Open connections of the wire protocol."},
		func() float64 { return float64(s.Connections()) })
	s.dropped = with.NewCounterVec(prometheus.CounterOpts{
		Name: "penstock_connections_dropped_total", Help: "Connections closed without a reply.",
	}, []string{"reason"})
	context.AfterFunc(s.Hub.Aborted, s.cutOff)
	return s
}

// Connections returns how many are open.
func (s *Server) Connections() int { return int(s.admitted.Load()) }

// Serve implements ingest.Transport.
func (s *Server) Serve(listener net.Listener) {
	for {
		accepted, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			s.warn("cannot accept a connection", err)
			time.Sleep(acceptPause)
		default:
			s.Adopt(accepted)
		}
	}
}

// Adopt takes over a connection.
func (s *Server) Adopt(accepted net.Conn) {
	secure, isSecure := accepted.(*tls.Conn)
	leave, err := s.admit(isSecure)
	if err != nil {
		s.refuse(accepted, "limit", err)
		return
	}
	if !isSecure {
		s.attach(accepted, leave)
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), handshakeTime)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			leave()
			s.refuse(accepted, "handshake", err)
			return
		}
		s.attach(accepted, leave)
	}()
}

// admit counts a connection until leave is called.
func (s *Server) admit(isSecure bool) (leave func(), err error) {
	cost := ingest.UnixCost
	if isSecure {
		cost = ingest.TLSCost
	}
	release, err := s.Admission.Admit(cost)
	if err != nil {
		return nil, err
	}
	leave = func() { release(); s.admitted.Add(-1) }
	if s.admitted.Add(1) > int64(s.MaxConnections) {
		leave()
		return nil, ingest.ErrMaxConnections
	}
	return leave, nil
}

// attach gives a connection to one shard for good, which keeps its records in order.
func (s *Server) attach(accepted net.Conn, leave func()) {
	shard := s.shards[s.Hub.Pick()]
	link, err := shard.Poller.Adopt(accepted)
	if err != nil {
		leave()
		s.refuse(accepted, "error", err)
		return
	}
	c := newConn(shard, link)
	s.mu.Lock()
	s.conns[c] = leave
	s.mu.Unlock()
	if !shard.Post(c.join) {
		s.release(c)
	}
}

func (s *Server) refuse(accepted net.Conn, reason string, cause error) {
	_ = accepted.Close()
	s.countDropped(reason, cause)
}

func (s *Server) countDropped(reason string, cause error) {
	s.dropped.WithLabelValues(reason).Inc()
	s.warn("closed a connection", cause)
}

func (s *Server) warn(message string, cause error) {
	s.warnings.Do(func() { s.Log.Warn(message, zap.Error(cause)) })
}

// release closes a connection. It may be repeated.
func (s *Server) release(c *conn) {
	c.link.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if leave, open := s.conns[c]; open {
		delete(s.conns, c)
		leave()
	}
	if len(s.conns) == 0 && len(s.emptied) == 0 {
		s.emptied <- struct{}{}
	}
}

// Stop implements ingest.Transport.
func (s *Server) Stop() {
	for _, shard := range s.shards {
		shard.Post(shard.stop)
	}
}

// Close implements ingest.Transport.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(s.Hub.Aborted, closeTime)
	defer cancel()
	for len(s.openConns()) > 0 && ctx.Err() == nil {
		select {
		case <-s.emptied:
		case <-ctx.Done():
		}
	}
	s.cutOff()
	for _, c := range s.openConns() {
		s.release(c)
	}
}

func (s *Server) cutOff() {
	for _, c := range s.openConns() {
		c.link.Shutdown()
	}
}

func (s *Server) openConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}
