package mysql

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	driver "github.com/go-sql-driver/mysql"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/sqlsink"
)

const (
	// The protocol allows 65,535, but long statements gain nothing.
	maxValues = 8192
	// Bounds on what a statement and each value add to a packet.
	packetOverhead, valueOverhead = 256, 24
)

// Insert sends values as parameters, so they are never escaped and the size of
// each packet is known beforehand. A server that gets one too large hangs up
// without a reliable word of why.
func (s *session) Insert(ctx context.Context, records []sinksdk.Record) error {
	defer s.mapper.Reset()
	for start := 0; start < len(records); {
		values, rows, err := s.fillStatement(records[start:])
		if err != nil {
			return sinksdk.Reject(err, start+rows)
		}
		if err := s.execute(ctx, values, rows); err != nil {
			return s.blame(ctx, err, records[start:start+rows], start)
		}
		start += rows
	}
	return nil
}

// fillStatement returns the values of as many rows as fit one statement. An
// error is the fault of the record after those.
func (s *session) fillStatement(records []sinksdk.Record) (values []any, rows int, err error) {
	room := min(s.maxPacket-packetOverhead, sqlsink.MaxSend)
	for ; rows < len(records); rows++ {
		// Checked here, since MariaDB lets some broken UTF-8 and JSON through.
		row, err := s.mapper.CheckedRow(&records[rows])
		if err != nil {
			return nil, rows, err
		}
		before, size := len(values), 0
		for i, value := range row {
			if value, err = s.table.types[i].exact(value); err != nil {
				return nil, rows, fmt.Errorf("the value for the column %q %w", s.table.Columns[i].Name, err)
			}
			if !s.table.Columns[i].HoldsContent() {
				value = bytes.Clone(value) // the mapper reuses its memory
			}
			values, size = append(values, value), size+len(value)+valueOverhead
		}
		if size > s.maxPacket-packetOverhead {
			return nil, rows, fmt.Errorf("a row of %d bytes does not fit the server's max_allowed_packet of %d", size, s.maxPacket)
		}
		if room -= size; room < 0 && rows > 0 || len(values) > maxValues {
			return values[:before], rows, nil
		}
	}
	return values, rows, nil
}

// execute inserts rows. Even in strict mode the server only notes that it cut
// spaces from a string or digits from a number, so such a note is an error here.
func (s *session) execute(ctx context.Context, values []any, rows int) error {
	if _, err := s.conn.ExecContext(ctx, s.table.insertStatement(rows), values...); err != nil {
		return err
	}
	warnings, err := s.conn.query(ctx, "SHOW WARNINGS")
	for _, warning := range warnings {
		if code, _ := strconv.ParseUint(warning[1], 10, 16); alteredValue(uint16(code)) {
			return &driver.MySQLError{Number: uint16(code), Message: warning[2]}
		}
	}
	return err
}

// blame marks the error of a statement whose first record has that index.
func (s *session) blame(ctx context.Context, cause error, records []sinksdk.Record, first int) error {
	if !s.table.isRecordsFault(cause) {
		return cause
	}
	if len(records) == 1 {
		return sinksdk.Reject(cause, first)
	}
	suspect, known := failedRow(cause)
	if !known || suspect >= len(records) {
		return sinksdk.Reject(cause)
	}
	// The number may count the rows of a trigger's own statement, so the
	// suspect is tried alone, in a transaction that is rolled back too.
	values, rows, err := s.fillStatement(records[suspect : suspect+1])
	if err == nil {
		err = s.Rollback(ctx) // BEGIN alone would commit
	}
	if err == nil {
		err = s.conn.run(ctx, "BEGIN")
	}
	if err != nil {
		return err
	}
	switch err := s.execute(ctx, values, rows); {
	case err == nil:
		return sinksdk.Reject(cause)
	case s.table.isRecordsFault(err):
		return sinksdk.Reject(err, first+suspect)
	default:
		return err
	}
}
