package httpin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/penstock-buffer/penstock/stages/memory"
)

const (
	// pageSize is the unit in which bodies are buffered.
	pageSize = 16 << 10
	// mediumBody covers the usual batch of lines.
	mediumBody = memory.MediumInput

	bodyTimeout = 30 * time.Second
	// stallTimeout is the longest silence within a body.
	stallTimeout = 10 * time.Second
	// queueTimeout is the longest wait for memory.
	queueTimeout = 10 * time.Second

	// A body of unknown length that outgrows its medium reservation keeps it while
	// it waits for a huge one. maxUpgrades limits how many do so, or they could use
	// up the memory for medium bodies.
	maxUpgrades = 4
)

// maxPackedSize adds what gzip or zstd may add to bytes that do not shrink.
func maxPackedSize(size int) int64 { return int64(size + size>>7 + 1<<10) }

// sender is the client's side of a request.
type sender struct {
	conn      *connection
	body      io.Reader
	control   *http.ResponseController
	deadline  time.Time
	finished  bool // the body has been read to its end
	mustClose bool
}

// fill reads until the page is full or the body ends.
func (s *sender) fill(page []byte) (filled int, refused *refusal) {
	for filled < len(page) && !s.finished {
		until := slices.MinFunc([]time.Time{s.deadline, time.Now().Add(stallTimeout)}, time.Time.Compare)
		_ = s.control.SetReadDeadline(until) // if the connection is closed, Read says so
		n, err := s.body.Read(page[filled:])
		filled += n
		s.finished = errors.Is(err, io.EOF)
		switch {
		case err == nil || s.finished:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return 0, refuse(http.StatusRequestTimeout, fmt.Sprintf("the body came too slowly; it may take %s, and pause for %s", bodyTimeout, stallTimeout))
		default:
			return 0, refuse(http.StatusBadRequest, "the body is cut short: "+err.Error())
		}
	}
	return filled, nil
}

// reserve waits for memory, for queueTimeout at most.
func reserve(ctx context.Context, share *memory.Share, bytes int64) (*memory.Grant, *refusal) {
	if grant, granted := share.Request(int(bytes), nil); granted {
		return grant, nil
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	if grant := share.Take(ctx, int(bytes)); grant != nil {
		return grant, nil
	}
	return nil, refuseUnavailable(ctx)
}

// body is the bytes of a request, in pages so that it grows without a copy.
type body struct {
	pages    [][]byte
	size     int64
	grant    *memory.Grant
	reserved int64
}

var idlePages = sync.Pool{New: func() any { return new([pageSize]byte) }}

func (b *body) reader() io.Reader {
	pages := net.Buffers(slices.Clone(b.pages))
	return &pages
}

func (b *body) release() {
	for _, page := range b.pages {
		idlePages.Put((*[pageSize]byte)(page[:pageSize]))
	}
	b.grant.Release()
}

// receive reads a body to its end. Its declared length is -1 if it is unknown.
func (s *Server) receive(from *sender, declared int64, p push) (*body, *refusal) {
	limit := maxPackedSize(p.stream.MaxBody)
	if declared > limit {
		return nil, refuseTooLarge(p.stream.MaxBody)
	}
	from.deadline = time.Now().Add(bodyTimeout)
	b := new(body)
	for !from.finished {
		refused := s.addPage(b, from, declared, p)
		if refused == nil && b.size > limit {
			refused = refuseTooLarge(p.stream.MaxBody)
		}
		if refused != nil {
			b.release()
			return nil, refused
		}
	}
	return b, nil
}

// addPage reserves all that a body needs at once, so that two half-read bodies never
// wait for each other. But a client may declare a large body and then send nothing.
// So the first page is read without a reservation, and is paid for by the connection.
func (s *Server) addPage(b *body, from *sender, declared int64, p push) *refusal {
	if b.size >= pageSize+b.reserved {
		asked := time.Now()
		if refused := s.reserveMore(b, declared, p); refused != nil {
			return refused
		}
		// The wait for memory is not the client's fault, so it does not count.
		from.deadline = from.deadline.Add(time.Since(asked))
	}
	page := idlePages.Get().(*[pageSize]byte)
	filled, refused := from.fill(page[:])
	b.pages, b.size = append(b.pages, page[:filled]), b.size+int64(filled)
	return refused
}

func (s *Server) reserveMore(b *body, declared int64, p push) *refusal {
	size := declared
	switch {
	case declared >= 0:
	case b.grant == nil:
		size = mediumBody
	case s.upgrades.TryAcquire(1):
		defer s.upgrades.Release(1)
		size = maxPackedSize(p.stream.MaxBody)
	default:
		return refuseUnavailable(s.running)
	}
	larger, refused := reserve(s.running, p.stream.Memory.Arriving(int(size)), size)
	if refused == nil {
		b.grant.Release()
		b.grant, b.reserved = larger, size
	}
	return refused
}
