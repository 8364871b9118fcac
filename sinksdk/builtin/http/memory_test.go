package httpsink_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
)

func TestAWriteTakesNoMoreMemoryThanItsPayload(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer server.Close()
	for _, options := range []string{"format=ndjson", "format=record", "format=ndjson&gzip=true", "format=record&gzip=true"} {
		t.Run(options, func(t *testing.T) {
			expect.Memory(t, open(t, server.URL+"#"+options), expect.Large, expect.Noise(expect.Large))
		})
	}
}
