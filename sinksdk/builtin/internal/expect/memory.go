package expect

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// Large is the size of the records that memory is checked with.
const Large = 16 << 20

// Noise returns bytes that do not compress, are not UTF-8, and hold no line feed.
func Noise(size int) string {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	return strings.ReplaceAll(string(noise), "\n", "\xff")
}

// Memory writes one batch. It fails if the write allocates over 2 MiB more than
// is allowed, or if the sink then keeps over 1 MiB. It counts the whole process,
// so the test must not be parallel.
func Memory(t *testing.T, sink sinksdk.Sink, allowed int, payloads ...string) {
	t.Helper()
	before := LiveHeap()
	batch, limit := sinktest.Batch(payloads...), uint64(allowed+2<<20)
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	err := sink.Write(t.Context(), batch)
	runtime.ReadMemStats(&end)
	NoError(t, err)
	allocated, kept := end.TotalAlloc-start.TotalAlloc, LiveHeap()-before
	t.Logf("allocated %d KiB, kept %d KiB", allocated>>10, kept>>10)
	if allocated > limit || kept > 1<<20 {
		t.Errorf("want at most %d KiB allocated and 1024 KiB kept", limit>>10)
	}
	runtime.KeepAlive(sink)
	runtime.KeepAlive(payloads)
}

// LiveHeap returns the bytes that are still in use.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
