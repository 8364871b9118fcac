package main_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// BenchmarkRequeue times a requeue until its last letter is delivered. times is how
// much longer ten times the letters take, and live-ms the longest that a record
// pushed meanwhile took to reach the sink.
func BenchmarkRequeue(b *testing.B) {
	var few, many, longestWait time.Duration
	for b.Loop() {
		took, wait := requeueBesideLiveRecords(b, 100_000)
		few, longestWait = few+took, max(longestWait, wait)
		took, wait = requeueBesideLiveRecords(b, 1_000_000)
		many, longestWait = many+took, max(longestWait, wait)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(many.Seconds()/few.Seconds(), "times")
	b.ReportMetric(float64(b.N)*1e6/many.Seconds(), "letters/s")
	b.ReportMetric(float64(longestWait.Milliseconds()), "live-ms")
}

func requeueBesideLiveRecords(b *testing.B, letters int) (took, longestWait time.Duration) {
	s, out := newSite(b, refusing), filepath.Join(b.TempDir(), "out")
	// The format lines rejects a record with a line feed, and json takes it.
	server := s.serve("--sink", "file://"+out+"#format=lines")
	producer := dial(b, server.Socket, impatient)
	thousand := slices.Repeat([][]byte{[]byte("two\nlines" + strings.Repeat(".", 100))}, 1000)
	for range letters / len(thousand) {
		must(b, producer.Push(b.Context(), thousand...))
	}
	server.AwaitDelivery()
	stop(b, server)

	server = s.serve("--sink", "file://"+out)
	defer stop(b, server)
	producer = dial(b, server.Socket, impatient)
	must(b, producer.Push(b.Context(), []byte("first")))
	server.AwaitDelivery() // so the start, which reads every letter, is over
	output, err := os.Open(out)
	must(b, err)
	_, err = output.Seek(0, io.SeekEnd)
	must(b, err)
	defer func() { _ = output.Close() }()
	syscall.Sync() // or the requeue would pay for writing back what came before

	start, requeued := time.Now(), make(chan result, 1)
	go func() { requeued <- s.run("dead-letters", "requeue") }()
	for live, lines := 0, 0; lines < letters+live; live++ {
		pushed, record := time.Now(), fmt.Appendf(nil, "live %d.", live)
		must(b, producer.Push(b.Context(), record))
		for came := []byte{}; !bytes.Contains(came, record); time.Sleep(2 * time.Millisecond) {
			more, err := io.ReadAll(output)
			must(b, err)
			came, lines = append(came[max(0, len(came)-len(record)):], more...), lines+bytes.Count(more, []byte("\n"))
		}
		longestWait = max(longestWait, time.Since(pushed))
	}
	took = time.Since(start)
	(<-requeued).succeeds("dead letters requeued")
	return took, longestWait
}
