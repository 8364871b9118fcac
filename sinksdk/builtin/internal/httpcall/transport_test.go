package httpcall

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

// post sends a body that cannot be rewound, so that net/http cannot hide a failure.
func post(t *testing.T, transport *http.Transport, url string, body []byte) (status int, err error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, io.NopCloser(bytes.NewReader(body)))
	if err != nil {
		t.Fatal(err)
	}
	request.ContentLength = int64(len(body))
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	_, _ = io.Copy(io.Discard, reply.Body)
	return reply.StatusCode, reply.Body.Close()
}

func TestABusyConnectionFollowsItsNameToANewAddress(t *testing.T) {
	answering := func(status int) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	old, moved := answering(http.StatusOK), answering(http.StatusAccepted)
	for life, want := range map[time.Duration]int{time.Hour: http.StatusOK, 100 * time.Millisecond: http.StatusAccepted} {
		var dials atomic.Int32
		transport := newTransport(nil, func(_ context.Context, network, _ string) (net.Conn, error) {
			if dials.Add(1) == 1 {
				return net.Dial(network, old)
			}
			return net.Dial(network, moved)
		}, life)
		transport.IdleConnTimeout = 0 // or a pause in the test would do the same
		t.Cleanup(transport.CloseIdleConnections)
		testbed.Eventually(t, func() (err error) {
			status := 0
			for range 20 {
				if status, err = post(t, transport, "http://localhost", []byte("a")); err != nil {
					t.Fatal(err)
				}
			}
			if status != want {
				return fmt.Errorf("with connections that last %s, got %d; want %d", life, status, want)
			}
			return nil
		})
	}
}

func TestAReplyWinsOverTheBrokenPipeThatFollowsIt(t *testing.T) {
	body := make([]byte, 16<<20)
	for reply, want := range map[string]int{
		"HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n": http.StatusRequestEntityTooLarge,
		"HTTP/1.0 401 Unauthorized\r\n\r\nlog in":                                  http.StatusUnauthorized,
		"": 0,
	} {
		hangUp := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, reply)
			_ = conn.Close()
		})
		plain, secure := httptest.NewServer(hangUp), httptest.NewTLSServer(hangUp)
		t.Cleanup(plain.Close)
		t.Cleanup(secure.Close)
		for url, config := range map[string]*tls.Config{plain.URL: nil, secure.URL: secure.Client().Transport.(*http.Transport).TLSClientConfig} {
			transport := NewTransport(config)
			for range 30 { // which of the two comes first is a race
				if status, err := post(t, transport, url, body); status != want {
					t.Fatalf("%s sent %q: got %d, %v", url, reply, status, err)
				}
			}
		}
	}
}
