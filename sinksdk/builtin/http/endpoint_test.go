package httpsink_test

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk"
	httpsink "github.com/penstock-buffer/penstock/sinksdk/builtin/http"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

const poison = "poison"

// endpoint is a receiver that honours Idempotency-Key and refuses poison.
type endpoint struct {
	*httptest.Server

	mu       sync.Mutex
	override http.HandlerFunc
	requests []*http.Request
	bodies   map[string]string
	stored   [][]byte
}

func startEndpoint(t *testing.T, config *tls.Config) *endpoint {
	e := &endpoint{bodies: map[string]string{}}
	// The port is reserved, so that it refuses connections once a test has closed the endpoint.
	listener, err := net.Listen("tcp", testbed.FreeAddr(t))
	expect.NoError(t, err)
	e.Server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: e, ErrorLog: log.New(io.Discard, "", 0)}}
	if e.TLS = config; config != nil {
		e.StartTLS()
	} else {
		e.Start()
	}
	t.Cleanup(func() {
		e.CloseClientConnections()
		e.Close()
	})
	return e
}

// answer replaces the endpoint's behaviour; nil restores it.
func (e *endpoint) answer(handler http.HandlerFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.override = handler
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	e.requests = append(e.requests, r.Clone(r.Context()))
	handler := e.override
	e.mu.Unlock()
	if handler == nil {
		handler = e.store
	}
	handler(w, r)
}

func (e *endpoint) store(w http.ResponseWriter, r *http.Request) {
	body, err := readBody(r)
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	records := [][]byte{body}
	if r.Header.Get("Content-Type") == "application/x-ndjson" {
		records = bytes.Split(body, []byte("\n"))
		records = records[:len(records)-1]
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	key := r.Header.Get("Idempotency-Key")
	switch earlier, repeated := e.bodies[key]; {
	case slices.ContainsFunc(records, func(record []byte) bool { return bytes.HasPrefix(record, []byte(poison)) }):
		http.Error(w, "that is poison", http.StatusUnprocessableEntity)
	case repeated && earlier != string(body):
		w.WriteHeader(http.StatusConflict)
	case !repeated:
		e.bodies[key], e.stored = string(body), append(e.stored, records...)
	}
}

func readBody(r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(r.Body)
	}
	unpacked, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unpacked)
}

func (e *endpoint) read() ([][]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.stored), nil
}

func (e *endpoint) text() string {
	stored, _ := e.read()
	return string(bytes.Join(stored, []byte(" ")))
}

func (e *endpoint) seen() []*http.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func silence(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a hang-up
	<-r.Context().Done()
}

func factoryFor(sinkURL string) sinksdk.Factory {
	if strings.HasPrefix(sinkURL, "https:") {
		return httpsink.TLSFactory()
	}
	return httpsink.Factory()
}

func open(t *testing.T, sinkURL string) sinksdk.Sink {
	t.Helper()
	return sinktest.Open(t, factoryFor(sinkURL), sinkURL)
}

// wantHold also rules out a wait asked for by the endpoint.
func wantHold(t *testing.T, err error, cause string) {
	t.Helper()
	expect.Hold(t, err, cause)
	if wait := sinksdk.Classify(err).Wait; wait > 0 {
		t.Fatalf("got %v with a wait of %s; want none", err, wait)
	}
}
