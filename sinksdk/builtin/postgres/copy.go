package postgres

import (
	"context"
	"fmt"
	"io"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
)

// copyBufferSize is the size of the driver's messages.
const copyBufferSize = 64<<10 - 5

// copyRows spells the rows while it sends them. The writers leave a failure for
// Flush to report. The statements before and after share the COPY's round trip.
func (s *session) copyRows(ctx context.Context, records []sinksdk.Record, before, after string) error {
	format := "binary"
	if s.table.HasFields() {
		format = "text"
	}
	statement := fmt.Sprintf("%sCOPY %s (%s) FROM STDIN (FORMAT %s)%s", before, s.table.name(), s.table.columnList(), format, after)
	var rejection error
	err := body.Stream(func(w io.Writer) error {
		rows := s.copyBuffer
		rows.Reset(w)
		if format == "binary" {
			writeBinary(rows, s.table, records)
		} else if rejection = s.writeText(rows, records); rejection != nil {
			return rejection
		}
		return rows.Flush()
	}, func(rows io.Reader) error {
		_, err := s.conn.CopyFrom(ctx, rows, statement)
		return err
	})
	if rejection != nil {
		return rejection
	}
	if index, known := failedCopyRow(err, s.table.Table); known {
		return s.table.classify(err, index)
	}
	return s.table.classify(err)
}
