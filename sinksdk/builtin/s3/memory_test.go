package s3

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func TestAWriteTakesNoMoreMemoryThanItsPayload(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		if _, err := io.Copy(sum, r.Body); err != nil || hex.EncodeToString(sum.Sum(nil)) != r.Header.Get("X-Amz-Content-Sha256") {
			t.Errorf("the body is not the one that was signed: %v", err)
		}
		w.Header().Set("ETag", "tag")
	}))
	defer server.Close()
	// A compressor's window and tables come on top, when none is free to be lent. That
	// can happen in both passes over a large object, since under -race a pool drops at random.
	for compression, compressor := range map[string]int{"none": 0, "gzip": 1 << 20, "zstd": 4 << 20} {
		for name, payload := range map[string]string{"NULs": strings.Repeat("\x00", expect.Large), "noise": expect.Noise(expect.Large)} {
			t.Run(compression+"/"+name, func(t *testing.T) {
				sink := sinktest.Open(t, Factory(), "s3://records/x#access-key=a&secret-key=b&endpoint="+server.URL+"&compression="+compression)
				expect.Memory(t, sink, expect.Large+2*compressor, payload)
			})
		}
	}
}
