package postgres

import (
	"bufio"
	"context"
	"io"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
)

// copyBufferSize is the size of the driver's messages.
const copyBufferSize = 64<<10 - 5

// copyRows sends the rows in binary, and in text from the first that needs it. The
// statements before and after share a COPY's round trip.
func (s *session) copyRows(ctx context.Context, records []sinksdk.Record, before, after string) error {
	var sent int
	if !s.needsText {
		err := s.copyIn(ctx, before+s.table.copyStatement("binary")+after, 0, func(w *bufio.Writer) (err error) {
			sent, err = s.writeBinary(w, records)
			return err
		})
		if err != nil || sent == len(records) {
			return err
		}
		s.needsText, before = true, ""
	}
	return s.copyIn(ctx, before+s.table.copyStatement("text")+after, sent, func(w *bufio.Writer) error { return s.writeText(w, records, sent) })
}

// copyIn has write spell the rows, from the index first on, while they are sent.
// write fails only with a rejection, and leaves any other failure for Flush.
func (s *session) copyIn(ctx context.Context, statement string, first int, write func(*bufio.Writer) error) error {
	var rejection error
	err := body.Stream(func(w io.Writer) error {
		s.copyBuffer.Reset(w)
		if rejection = write(s.copyBuffer); rejection != nil {
			return rejection
		}
		return s.copyBuffer.Flush()
	}, func(rows io.Reader) error {
		_, err := s.conn.CopyFrom(ctx, rows, statement)
		return err
	})
	if rejection != nil {
		return rejection
	}
	if index, known := failedCopyRow(err, s.table.Table); known {
		return s.table.classify(err, first+index)
	}
	return s.table.classify(err)
}
