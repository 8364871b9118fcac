package sqlsink

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// MaxSend is the most bytes of rows to give a driver at once, since drivers copy
// them. A larger row goes alone.
const MaxSend = 1 << 20

// Mapper turns records into rows.
type Mapper struct {
	columns    []Column
	timeLayout string
	hasFields  bool

	row    [][]byte
	object map[string]member
	id     [2 * len(sinksdk.ID{})]byte
	// Records that arrived together share a time, which is spelled once.
	time     time.Time
	timeText []byte
}

// NewMapper returns a mapper that spells receive times, in UTC, by the layout.
func NewMapper(target Target, timeLayout string) *Mapper {
	return &Mapper{
		columns:    target.Columns,
		timeLayout: timeLayout,
		hasFields:  target.HasFields(),
		row:        make([][]byte, len(target.Columns)),
		object:     map[string]member{},
	}
}

// Reset lets go of the last record, which would keep its whole batch in memory.
func (m *Mapper) Reset() {
	clear(m.row)
	clear(m.object)
}

// Row returns one value a column, nil for NULL, valid until the next call. An
// error is the record's own fault, and quotes nothing of it.
func (m *Mapper) Row(record *sinksdk.Record) (row [][]byte, err error) {
	if m.hasFields {
		if err := readObject(record.Payload, m.object); err != nil {
			return nil, err
		}
	}
	for i, column := range m.columns {
		switch column.Source {
		case FromPayload:
			m.row[i] = record.Payload
		case FromField:
			if m.row[i], err = fieldValue(m.object[column.Key], column.Kind); err != nil {
				return nil, fmt.Errorf("the key %q: %w", column.Key, err)
			}
		case FromID:
			if m.row[i] = record.ID[:]; column.Kind != Bytes {
				m.row[i] = hex.AppendEncode(m.id[:0], record.ID[:])
			}
		case FromTime:
			if m.timeText == nil || !record.Time.Equal(m.time) {
				m.time, m.timeText = record.Time, record.Time.UTC().AppendFormat(m.timeText[:0], m.timeLayout)
			}
			m.row[i] = m.timeText
		}
	}
	return m.row, nil
}

// CheckedRow is Row, but also fails if a value is not of its column's kind.
func (m *Mapper) CheckedRow(record *sinksdk.Record) ([][]byte, error) {
	row, err := m.Row(record)
	if err != nil {
		return nil, err
	}
	for i, column := range m.columns {
		switch value := row[i]; {
		case column.Kind == Bytes || value == nil:
		case !utf8.Valid(value):
			return nil, fmt.Errorf("the value for the column %q is not UTF-8", column.Name)
		case column.Kind == JSON && !json.Valid(value):
			return nil, fmt.Errorf("the value for the column %q is not JSON", column.Name)
		}
	}
	return row, nil
}
