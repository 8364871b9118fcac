package sqlsink

import (
	"encoding/hex"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/values"
)

// MaxSend is the most bytes of rows to give a driver at once, since drivers copy
// them. A larger row goes alone.
const MaxSend = 1 << 20

// Spell returns a field's value as one kind of database reads it in the column
// with that index. It gets no NULL. An error completes the sentence "the value ...".
type Spell func(column int, value *values.Value) ([]byte, error)

// Mapper turns records into rows.
type Mapper struct {
	columns    []Column
	timeLayout string
	spell      Spell
	// picker is nil unless there are fields.
	picker *values.Picker

	row   [][]byte
	value values.Value
	id    [2 * len(sinksdk.ID{})]byte
	// Records that arrived together share a time, which is spelled once.
	time     time.Time
	timeText []byte
}

// NewMapper returns a mapper that spells receive times, in UTC, by the layout.
func NewMapper(target Target, timeLayout string, spell Spell) *Mapper {
	m := &Mapper{columns: target.Columns, timeLayout: timeLayout, spell: spell, row: make([][]byte, len(target.Columns))}
	var keys []string
	for _, column := range target.Columns {
		if column.Source == FromField {
			keys = append(keys, column.Key)
		}
	}
	if keys != nil {
		m.picker = values.NewPicker(keys)
	}
	return m
}

// Reset lets go of the last record, which would keep its whole batch in memory.
func (m *Mapper) Reset() {
	clear(m.row)
	m.value = values.Value{}
	if m.picker != nil {
		m.picker.Reset()
	}
}

// Row returns one value a column, nil for NULL, valid until the next call. An
// error is the record's own fault, and quotes nothing of it.
func (m *Mapper) Row(record *sinksdk.Record) (row [][]byte, err error) {
	var fields []values.Raw
	if m.picker != nil {
		if fields, err = m.picker.Pick(record.Payload); err != nil {
			return nil, err
		}
	}
	for i := range m.columns {
		switch column := &m.columns[i]; column.Source {
		case FromPayload:
			m.row[i] = record.Payload
		case FromField:
			if m.row[i], err = m.field(i, fields[0]); err != nil {
				return nil, err
			}
			fields = fields[1:]
		case FromID:
			if m.row[i] = record.ID[:]; column.Kind != values.Bytes {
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

func (m *Mapper) field(column int, raw values.Raw) ([]byte, error) {
	if err := m.columns[column].Convert(raw, &m.value); err != nil || m.value.Form == values.IsNull {
		return nil, err
	}
	text, err := m.spell(column, &m.value)
	if err != nil {
		return nil, &values.Error{Key: m.columns[column].Key, Cause: err}
	}
	return text, nil
}

// CheckedRow is Row, but also fails if the whole record is not of its column's kind.
func (m *Mapper) CheckedRow(record *sinksdk.Record) ([][]byte, error) {
	for i := range m.columns {
		switch column := &m.columns[i]; {
		case column.Source != FromPayload || column.Kind == values.Bytes:
		case !utf8.Valid(record.Payload):
			return nil, fmt.Errorf("the value for the column %q is not UTF-8", column.Name)
		case column.Kind == values.JSON && !values.IsJSON(record.Payload):
			return nil, fmt.Errorf("the value for the column %q is not JSON", column.Name)
		}
	}
	return m.Row(record)
}
