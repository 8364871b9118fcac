package file

import (
	"io"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/recordline"
)

// spelled is the lines of an append, which are needed twice: for the intent, and
// for the output. It keeps those that fit the budget, and spells the rest again.
type spelled struct {
	kept [][]byte
	rest recordline.Lines
}

// spell adds the lines to a plan. If the output stops midLine, they start by
// ending that line.
func spell(format recordline.Format, records []sinksdk.Record, midLine bool, into *plan) spelled {
	keep := recordline.Budget(records) / recordline.PieceSize
	s := spelled{kept: make([][]byte, 0, keep), rest: format.Lines(records)}
	for s.rest.More() && len(s.kept) < keep {
		piece := recordline.NewPiece()
		if midLine && len(s.kept) == 0 {
			piece = append(piece, '\n')
		}
		piece = s.rest.Next(piece)
		into.add(piece)
		s.kept = append(s.kept, piece)
	}
	piece := recordline.NewPiece()
	defer recordline.FreePiece(piece)
	for rest := s.rest; rest.More(); {
		into.add(rest.Next(piece))
	}
	return s
}

// WriteTo can be called once.
func (s *spelled) WriteTo(w io.Writer) (written int64, err error) {
	for i := 0; err == nil && (i < len(s.kept) || s.rest.More()); i++ {
		var size int
		if i < len(s.kept) {
			size, err = w.Write(s.kept[i])
		} else {
			size, err = w.Write(s.rest.Next(s.kept[0][:0]))
		}
		written += int64(size)
	}
	return written, err
}

func (s *spelled) free() {
	for _, piece := range s.kept {
		recordline.FreePiece(piece)
	}
}
