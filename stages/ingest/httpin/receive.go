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

	"golang.org/x/sync/semaphore"

	"github.com/penstock-buffer/penstock/codecs/lines"
)

const (
	// pageSize is the unit in which bodies are buffered.
	pageSize = 64 << 10
	// mediumBody covers the usual batch of lines.
	mediumBody = 1 << 20

	bodyTimeout = 30 * time.Second
	// stallTimeout is the longest silence within a body.
	stallTimeout = 10 * time.Second
	// queueTimeout is the longest wait for memory.
	queueTimeout = 10 * time.Second

	// maxUpgrades is a quarter of the bodies that fit in the medium budget.
	maxUpgrades = mediumBudget / mediumBody / 4
)

// maxPackedSize adds what gzip or zstd may add to bytes that do not shrink.
func maxPackedSize(size int) int64 { return int64(size + size>>7 + 1<<10) }

// sender is the client's side of a request.
type sender struct {
	body     io.Reader
	control  *http.ResponseController
	deadline time.Time
	finished bool // the body has been read to its end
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

// bodyMemory is the budget for bodies as they were sent. A body reserves all
// that it needs at once, so two half-read bodies never wait for each other.
// Medium and huge bodies have separate budgets, so that huge ones that stall
// delay only other huge ones.
type bodyMemory struct {
	medium, huge *semaphore.Weighted
	// A body of unknown length that outgrows its medium reservation keeps it
	// while it waits for a huge one. upgrades limits how many do so, or they
	// could use up the medium budget.
	upgrades *semaphore.Weighted
}

func newBodyMemory() bodyMemory {
	return bodyMemory{
		medium: semaphore.NewWeighted(mediumBudget), huge: semaphore.NewWeighted(3 * maxPackedSize(lines.MaxLine)),
		upgrades: semaphore.NewWeighted(maxUpgrades),
	}
}

// reservation is memory taken from a budget. Its zero value holds nothing.
type reservation struct {
	budget *semaphore.Weighted
	bytes  int64
}

func reserve(ctx context.Context, budget *semaphore.Weighted, bytes int64) (reservation, *refusal) {
	if !budget.TryAcquire(bytes) {
		ctx, cancel := context.WithTimeout(ctx, queueTimeout)
		defer cancel()
		if budget.Acquire(ctx, bytes) != nil {
			return reservation{}, refuseUnavailable(ctx)
		}
	}
	return reservation{budget, bytes}, nil
}

func (r reservation) release() {
	if r.budget != nil {
		r.budget.Release(r.bytes)
	}
}

// body is the bytes of a request, in pages so that it grows without a copy.
type body struct {
	pages       [][]byte
	size        int64
	reservation reservation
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
	b.reservation.release()
}

// receive reads a body to its end. Its declared length is -1 if it is unknown.
func (m bodyMemory) receive(ctx context.Context, from *sender, declared int64, p push) (*body, *refusal) {
	limit := maxPackedSize(p.stream.MaxBody)
	if declared > limit {
		return nil, refuseTooLarge(p.stream.MaxBody)
	}
	from.deadline = time.Now().Add(bodyTimeout)
	b := new(body)
	for !from.finished {
		refused := m.addPage(ctx, b, from, declared, limit)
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

func (m bodyMemory) addPage(ctx context.Context, b *body, from *sender, declared, limit int64) *refusal {
	// A client may declare a large body and then send nothing. The first page is
	// read without a reservation, so that such a client ties up no budget.
	if b.size >= pageSize+b.reservation.bytes {
		asked := time.Now()
		larger, refused := m.reserveMore(ctx, b.reservation, declared, limit)
		if refused != nil {
			return refused
		}
		b.reservation.release()
		b.reservation = larger
		// The wait for memory is not the client's fault, so it does not count.
		from.deadline = from.deadline.Add(time.Since(asked))
	}
	page := idlePages.Get().(*[pageSize]byte)
	filled, refused := from.fill(page[:])
	b.pages, b.size = append(b.pages, page[:filled]), b.size+int64(filled)
	return refused
}

func (m bodyMemory) reserveMore(ctx context.Context, held reservation, declared, limit int64) (reservation, *refusal) {
	switch {
	case declared > mediumBody:
		return reserve(ctx, m.huge, declared)
	case declared >= 0:
		return reserve(ctx, m.medium, declared)
	case held.budget == nil:
		return reserve(ctx, m.medium, mediumBody)
	}
	if !m.upgrades.TryAcquire(1) {
		return reservation{}, refuseUnavailable(ctx)
	}
	defer m.upgrades.Release(1)
	return reserve(ctx, m.huge, limit)
}
