package httpin

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/ingest"
)

// connection is what lasts from one request of a client to its next.
type connection struct {
	submitters map[string]ingest.Submitter // by stream
}

type connectionKey struct{}

func (c *connection) submitter(p push) ingest.Submitter {
	if c.submitters[p.name] == nil {
		c.submitters[p.name] = p.stream.NewSubmitter()
	}
	return c.submitters[p.name]
}

// admitConnection closes a connection that is over a limit.
func (s *Server) admitConnection(ctx context.Context, conn net.Conn) context.Context {
	if err := s.count(conn); err != nil {
		_ = conn.Close()
		s.limitWarnings.Do(func() { s.Log.Warn("closed an HTTP connection", zap.Error(err)) })
	}
	return context.WithValue(ctx, connectionKey{}, &connection{submitters: map[string]ingest.Submitter{}})
}

func (s *Server) count(conn net.Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) >= s.MaxConnections {
		return ingest.ErrMaxConnections
	}
	cost := ingest.HTTPCost
	if _, isSecure := conn.(*tls.Conn); isSecure {
		cost = ingest.TLSCost
	}
	release, err := s.Admission.Admit(cost)
	if err == nil {
		s.open[conn] = release
	}
	return err
}

func (s *Server) releaseConnection(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if release, counted := s.open[conn]; counted {
		delete(s.open, conn)
		release()
	}
}
