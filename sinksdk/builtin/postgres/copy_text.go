package postgres

import (
	"bufio"
	"encoding/hex"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/values"
)

// writeText spells records in COPY's text format, in which the server parses
// each value as its column's type. It fails only with a rejection.
func (s *session) writeText(w *bufio.Writer, records []sinksdk.Record, first int) error {
	hexWriter := hex.NewEncoder(w)
	for r := first; r < len(records); r++ {
		row, err := s.mapper.Row(&records[r])
		if err != nil {
			return sinksdk.Reject(err, r)
		}
		for i, value := range row {
			if i > 0 {
				_ = w.WriteByte('\t')
			}
			switch {
			case value == nil:
				_, _ = w.WriteString(`\N`)
			case s.table.Columns[i].Kind == values.Bytes:
				_, _ = w.WriteString(`\\x`)
				_, _ = hexWriter.Write(value)
			default:
				writeEscaped(w, value)
			}
		}
		if w.WriteByte('\n') != nil {
			break // the server has ended the COPY, and says why
		}
	}
	return nil
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func writeEscaped(w *bufio.Writer, text []byte) {
	start := 0
	for i, b := range text {
		if letter := copyEscapes[b]; letter != 0 {
			_, _ = w.Write(text[start:i])
			_, _ = w.Write(append(w.AvailableBuffer(), '\\', letter))
			start = i + 1
		}
	}
	_, _ = w.Write(text[start:])
}
