// Package body builds what a sink sends without growing a slice, which for a
// large batch would take several times its size.
package body

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
)

const minChunk, maxChunk = 1 << 10, 256 << 10

// Buffer collects bytes in chunks. They are never reused, since net/http may go
// on reading a body after its request has ended.
type Buffer struct {
	chunks net.Buffers
	size   int
}

// Of returns a buffer that takes over the bytes.
func Of(data []byte) *Buffer { return &Buffer{chunks: net.Buffers{data}, size: len(data)} }

// Write never fails.
func (b *Buffer) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		last := len(b.chunks) - 1
		if last < 0 || len(b.chunks[last]) == cap(b.chunks[last]) {
			b.chunks = append(b.chunks, make([]byte, 0, max(len(rest), minChunk, min(b.size, maxChunk))))
			last++
		}
		size := min(len(rest), cap(b.chunks[last])-len(b.chunks[last]))
		b.chunks[last] = append(b.chunks[last], rest[:size]...)
		b.size += size
		rest = rest[size:]
	}
	return len(data), nil
}

// Reader reads the bytes from their start.
func (b *Buffer) Reader() io.Reader {
	if len(b.chunks) == 1 {
		return bytes.NewReader(b.chunks[0]) // net/http sends this kind along with the headers
	}
	chunks := slices.Clone(b.chunks)
	return &chunks
}

// Attach makes the bytes a request's body, which can be sent again if a
// connection turns out to have been closed.
func (b *Buffer) Attach(request *http.Request) {
	request.ContentLength, request.Body = int64(b.size), io.NopCloser(b.Reader())
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(b.Reader()), nil }
}

// Stream has send read what produce writes, and returns the error of send. A
// reader that outlives send gets an error, and so never sees the batch after
// Write has returned. An error of produce reaches send through its reader.
func Stream(produce func(io.Writer) error, send func(io.Reader) error) (err error) {
	reader, writer := io.Pipe()
	var sending sync.WaitGroup
	sending.Go(func() {
		err = send(reader)
		_ = reader.Close() // never fails
	})
	defer sending.Wait()
	defer writer.CloseWithError(io.ErrUnexpectedEOF) // counts only if produce panics
	_ = writer.CloseWithError(produce(writer))
	sending.Wait()
	return err
}
