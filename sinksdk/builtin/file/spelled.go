package file

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/recordline"
)

// spelled is the lines of an append, which are needed twice: for the intent, and
// for the output. It keeps those that fit the budget, and spells the rest again.
type spelled struct {
	kept [][]byte
	rest recordline.Lines
	// again is the piece in which the rest is spelled, once there is need.
	again []byte
}

// spell takes midLine if the output stops there. The lines then start by ending that line.
func spell(format recordline.Format, records []sinksdk.Record, midLine bool) spelled {
	s := spelled{rest: format.Lines(records)}
	for keep := recordline.Budget(records) / recordline.PieceSize; s.rest.More() && len(s.kept) < keep; {
		piece := recordline.NewPiece()
		if midLine && len(s.kept) == 0 {
			piece = append(piece, '\n')
		}
		s.kept = append(s.kept, s.rest.Next(piece))
	}
	return s
}

// pieces yields the lines in order. A piece is valid until the next.
func (s *spelled) pieces(yield func([]byte) bool) {
	for _, piece := range s.kept {
		if !yield(piece) {
			return
		}
	}
	if s.again == nil && s.rest.More() {
		s.again = recordline.NewPiece()
	}
	for rest := s.rest; rest.More(); {
		if !yield(rest.Next(s.again)) {
			return
		}
	}
}

func (s *spelled) WriteTo(w io.Writer) (written int64, err error) {
	for piece := range s.pieces {
		size, err := w.Write(piece)
		if written += int64(size); err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *spelled) free() {
	if s.again != nil {
		recordline.FreePiece(s.again)
	}
	for _, piece := range s.kept {
		recordline.FreePiece(piece)
	}
}

// nextLines holds the lines of a batch that was spelled during the write before it.
// It has a lock of its own, since the sink's is held during that write.
type nextLines struct {
	mu       sync.Mutex
	isWanted atomic.Bool
	of       span
	kept     [][]byte
	// whole counts the records whose lines are kept.
	whole int
}

// span tells batches apart. One with gaps has the same ends, but fewer records.
type span struct {
	first, last sinksdk.ID
	count       int
}

func spanOf(records []sinksdk.Record) span {
	return span{records[0].ID, records[len(records)-1].ID, len(records)}
}

func (n *nextLines) prepare(format recordline.Format, records []sinksdk.Record) {
	if !n.isWanted.Load() {
		return
	}
	lines := spell(format, records, false)
	n.mu.Lock()
	defer n.mu.Unlock()
	if left, midLine := lines.rest.Left(); n.isWanted.Load() && !midLine {
		n.of, n.whole = spanOf(records), len(records)-left
		n.kept, lines.kept = lines.kept, n.kept
	}
	lines.free()
}

// take returns the lines of those records, prepared or not.
func (n *nextLines) take(format recordline.Format, records []sinksdk.Record, midLine bool) spelled {
	n.mu.Lock()
	prepared, of, whole := spelled{kept: n.kept}, n.of, n.whole
	n.kept, n.of = nil, span{}
	n.mu.Unlock()
	if midLine || of != spanOf(records) {
		prepared.free()
		return spell(format, records, midLine)
	}
	prepared.rest = format.Lines(records[whole:])
	return prepared
}

// want is false while the sink is closed, so that one which holds keeps no memory.
func (n *nextLines) want(isWanted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	(&spelled{kept: n.kept}).free()
	n.isWanted.Store(isWanted)
	n.kept, n.of = nil, span{}
}
