package testbed

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Front stands before a real HTTP server. It notes the requests that write, and
// can tamper with them.
type Front struct {
	Addr string

	mutex  sync.Mutex
	writes []Write
	tamper Tamper
	// maxBody is 0 for no limit.
	maxBody atomic.Int64
}

// Write is a request that a Front saw.
type Write struct {
	URL  *url.URL
	Body []byte
}

// Tamper answers a write in the server's place, and may pass it on.
type Tamper func(w http.ResponseWriter, r *http.Request, server http.Handler)

// StartFront starts a Front, which serves TLS if config is not nil. A write is
// a PUT, or a request with the parameter "query".
func StartFront(t testing.TB, serverAddr string, config *tls.Config) *Front {
	t.Helper()
	f, quiet := &Front{}, log.New(io.Discard, "", 0)
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: serverAddr})
	server.Transport, server.ErrorLog = &http.Transport{DisableKeepAlives: true}, quiet
	listener := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limit := f.maxBody.Load(); limit > 0 && r.ContentLength > limit {
			refuseUnread(w)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if tamper := f.note(r, body); tamper != nil {
			tamper(w, r, server)
			return
		}
		server.ServeHTTP(w, r)
	}))
	listener.Config.ErrorLog, listener.TLS = quiet, config
	if config == nil {
		listener.Start()
	} else {
		listener.StartTLS()
	}
	t.Cleanup(listener.Close)
	f.Addr = listener.Listener.Addr().String()
	return f
}

func (f *Front) note(r *http.Request, body []byte) Tamper {
	if r.Method != http.MethodPut && !r.URL.Query().Has("query") {
		return nil
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.writes = append(f.writes, Write{r.URL, body})
	return f.tamper
}

// Writes returns the writes so far.
func (f *Front) Writes() []Write {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.writes)
}

// Tamper hands every write to tamper until restore is called.
func (f *Front) Tamper(tamper Tamper) (restore func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.tamper = tamper
	return func() { f.Tamper(nil) }
}

// LimitBodies answers 413 to a larger request by its headers, and closes the
// connection without reading the body.
func (f *Front) LimitBodies(size int64) { f.maxBody.Store(size) }

// refuseUnread also cuts the reply's body, as the reset of a connection can.
func refuseUnread(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 413 Content Too Large\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n<html>\r\n")
	_ = conn.Close()
}

// Stall drops writes unanswered until resume is called.
func (f *Front) Stall() (resume func()) {
	return f.Tamper(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	})
}

// LoseReply is a Tamper that lets the write through and then hangs up.
func LoseReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Answer returns a Tamper that gives this reply. Headers are names and values in turn.
func Answer(status int, body string, headers ...string) Tamper {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for header := range slices.Chunk(headers, 2) {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// MutualTLS returns a server's settings that demand a client certificate, and
// the sink options that satisfy them.
func MutualTLS(t testing.TB) (server *tls.Config, sinkOptions string) {
	t.Helper()
	ca := NewCA(t)
	client := ca.Client()
	server = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}, ClientCAs: ca.Pool, ClientAuth: tls.RequireAndVerifyClientCert}
	escape := url.PathEscape
	return server, "tls-ca=" + escape(ca.File) + "&tls-cert=" + escape(client.CertFile) + "&tls-key=" + escape(client.KeyFile)
}
