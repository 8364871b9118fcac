package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/sqlsink"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/values"
)

// rowOverhead is about what the driver keeps for a row besides its values.
const rowOverhead = 80

// insertRows serves where COPY cannot. It pipelines one execution a record of
// the statement that was last prepared, so the replies tell which record failed.
func (s *session) insertRows(ctx context.Context, records []sinksdk.Record) error {
	formats := make([]int16, len(s.table.Columns))
	for i, column := range s.table.Columns {
		if column.Kind == values.Bytes {
			formats[i] = pgproto3.BinaryFormat
		}
	}
	for next := 0; next < len(records); {
		var batch pgconn.Batch
		first := next
		for size := 0; next < len(records) && (size == 0 || size+len(records[next].Payload) <= sqlsink.MaxSend); next++ {
			row, err := s.mapper.Row(&records[next])
			if err != nil {
				return sinksdk.Reject(err, next)
			}
			batch.ExecPrepared("", row, formats, nil)
			size += rowOverhead
			for _, value := range row {
				size += len(value)
			}
		}
		if err := s.execute(ctx, &batch, first); err != nil {
			return err
		}
	}
	return nil
}

// execute inserts rows whose first has that index.
func (s *session) execute(ctx context.Context, batch *pgconn.Batch, first int) error {
	replies := s.conn.ExecBatch(ctx, batch)
	inserted := 0
	for replies.NextResult() {
		if _, err := replies.ResultReader().Close(); err == nil {
			inserted++
		}
	}
	return s.table.classify(replies.Close(), first+inserted)
}
