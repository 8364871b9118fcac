package httpcall

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/time/rate"
)

const (
	// connectionLife is how long a change in DNS can go unnoticed.
	connectionLife = time.Minute
	// dialTimeout is shared among a host's addresses, so that a silent one leaves
	// time for the next. net/http does not pass a request's deadline to the dial.
	dialTimeout = 10 * time.Second
	// replyGrace bounds how long a failed write waits for a reply to be read.
	replyGrace = time.Second
)

// NewTransport returns a pool of connections for one sink, so that reopening the
// sink reconnects. It also reconnects once a minute, between two requests.
func NewTransport(config *tls.Config) *http.Transport {
	return newTransport(config, (&net.Dialer{Timeout: dialTimeout}).DialContext, connectionLife)
}

func newTransport(config *tls.Config, dial func(ctx context.Context, network, address string) (net.Conn, error), life time.Duration) *http.Transport {
	transport := &http.Transport{TLSClientConfig: config, IdleConnTimeout: life}
	// net/http never retires a busy connection. It calls Proxy before it picks one
	// for a request, when the last request's is idle and can be closed safely.
	renewal := &rate.Sometimes{Interval: life}
	transport.Proxy = func(request *http.Request) (*url.URL, error) {
		renewal.Do(transport.CloseIdleConnections)
		return http.ProxyFromEnvironment(request)
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		open, markClosed := context.WithCancel(context.Background())
		return &replyFirstConn{conn, open.Done(), markClosed}, nil
	}
	return transport
}

// replyFirstConn lets a reply win over a failed write. A server may refuse a request
// by its headers and close without reading the body. net/http would then report the
// broken pipe, and drop the reply that has already arrived.
type replyFirstConn struct {
	net.Conn
	closed     <-chan struct{}
	markClosed func()
}

// Write holds back an error until net/http closes the connection, which it does
// once it has read the reply or found that there is none.
func (c *replyFirstConn) Write(data []byte) (int, error) {
	written, err := c.Conn.Write(data)
	if err != nil {
		select {
		case <-c.closed:
		case <-time.After(replyGrace):
		}
	}
	return written, err
}

func (c *replyFirstConn) Close() error {
	c.markClosed()
	return c.Conn.Close()
}
