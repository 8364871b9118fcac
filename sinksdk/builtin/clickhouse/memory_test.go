package clickhouse

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func TestAWriteTakesNoMoreMemoryThanItsPayload(t *testing.T) {
	front := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer front.Close()
	created, err := newSink(sinktest.Config(t, Factory(), "clickhouse://"+front.Listener.Addr().String()+"/db#table=t"))
	expect.NoError(t, err)
	// In place of Open, which would ask the server about the table.
	s := created.(*sink)
	s.server, err = newServer(s.target)
	expect.NoError(t, err)
	s.rows, err = s.table.rowFormat(description{columnTypes: map[string]string{"payload": "String"}})
	expect.NoError(t, err)
	s.insert = profile{}.insertSettings(description{})
	expect.Memory(t, s, expect.Large, expect.Noise(expect.Large))
}
