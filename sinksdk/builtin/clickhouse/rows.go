package clickhouse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/body"
)

// rowFormat turns records into the body of an INSERT.
type rowFormat interface {
	// clause follows the table's name in the statement.
	clause() string
	// check rejects the records that could not be exactly one row each.
	check([]sinksdk.Record) error
	// writeRow leaves a failure for Flush to report.
	writeRow(*bufio.Writer, sinksdk.Record)
}

func (t table) rowFormat(found description) (rowFormat, error) {
	if t.format == jsonEachRow {
		return jsonRows{}, nil
	}
	var rows binaryRows
	for _, wanted := range []struct {
		name, types string
		appender    func(columnType string) appender
	}{
		{t.idColumn, "String, FixedString(32) or UUID", idAppender},
		{t.timeColumn, "DateTime or DateTime64", timeAppender},
		{t.payloadColumn, "String", payloadAppender},
	} {
		if wanted.name == "" {
			continue
		}
		declared, exists := found.columnTypes[wanted.name]
		if !exists {
			return nil, fmt.Errorf("it has no column %q", wanted.name)
		}
		stored, _ := unwrap("LowCardinality", declared)
		stored, nullable := unwrap("Nullable", stored)
		appendValue := wanted.appender(stored)
		if appendValue == nil {
			return nil, fmt.Errorf("column %q is %s, and must be %s", wanted.name, declared, wanted.types)
		}
		rows = append(rows, binaryColumn{wanted.name, nullable, appendValue})
	}
	return rows, nil
}

func unwrap(wrapper, columnType string) (string, bool) {
	if inner, wrapped := strings.CutPrefix(columnType, wrapper+"("); wrapped {
		return strings.TrimSuffix(inner, ")"), true
	}
	return columnType, false
}

// encode gzips the rows. The trailer is a safeguard: some servers take a request
// that was cut between two rows as complete, store it under the token, and drop
// the retry.
func encode(format rowFormat, records []sinksdk.Record) (*body.Buffer, error) {
	if err := format.check(records); err != nil {
		return nil, err
	}
	content := new(body.Buffer)
	return content, body.FastGzip.Compress(content, func(w io.Writer) error {
		rows := bufio.NewWriterSize(w, 32<<10)
		for _, record := range records {
			format.writeRow(rows, record)
		}
		return rows.Flush()
	})
}

type jsonRows struct{}

var errNotOneObject = errors.New("the record is not one JSON object on one line")

func (jsonRows) clause() string { return " FORMAT " + jsonEachRow }

// check keeps a record such as `{"a":` from swallowing its neighbour, and one
// such as `{} {}` from becoming two rows.
func (jsonRows) check(records []sinksdk.Record) error {
	reasons := map[int]error{}
	for i, record := range records {
		switch payload := bytes.TrimLeft(record.Payload, " \t\r"); {
		case bytes.IndexByte(payload, '\n') >= 0:
			reasons[i] = fmt.Errorf("%w: it contains a line feed", errNotOneObject)
		case !json.Valid(payload):
			reasons[i] = fmt.Errorf("%w: it is not valid JSON", errNotOneObject)
		case payload[0] != '{':
			reasons[i] = fmt.Errorf("%w: it is another kind of JSON value", errNotOneObject)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return sinksdk.RejectEach(reasons)
}

func (jsonRows) writeRow(w *bufio.Writer, record sinksdk.Record) {
	_, _ = w.Write(record.Payload)
	_ = w.WriteByte('\n')
}

type (
	binaryRows   []binaryColumn
	binaryColumn struct {
		name        string
		nullable    bool
		appendValue appender
	}
	appender func([]byte, sinksdk.Record) []byte
)

func (r binaryRows) clause() string {
	names := make([]string, len(r))
	for i, column := range r {
		names[i] = identifier(column.name)
	}
	return " (" + strings.Join(names, ", ") + ") FORMAT " + rowBinary
}

func (binaryRows) check([]sinksdk.Record) error { return nil }

// writeRow relies on the payload being the last column.
func (r binaryRows) writeRow(w *bufio.Writer, record sinksdk.Record) {
	dst := w.AvailableBuffer()
	for _, column := range r {
		if column.nullable {
			dst = append(dst, 0) // not NULL
		}
		dst = column.appendValue(dst, record)
	}
	_, _ = w.Write(dst)
	_, _ = w.Write(record.Payload)
}

// payloadAppender appends only the length, so that a large record is not copied.
func payloadAppender(columnType string) appender {
	if columnType != "String" {
		return nil
	}
	return func(dst []byte, record sinksdk.Record) []byte {
		return binary.AppendUvarint(dst, uint64(len(record.Payload)))
	}
}

func idAppender(columnType string) appender {
	switch columnType {
	case "String":
		return func(dst []byte, record sinksdk.Record) []byte { return hex.AppendEncode(append(dst, 32), record.ID[:]) }
	case "FixedString(32)":
		return func(dst []byte, record sinksdk.Record) []byte { return hex.AppendEncode(dst, record.ID[:]) }
	case "UUID": // two little-endian halves
		return func(dst []byte, record sinksdk.Record) []byte {
			dst = binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(record.ID[:8]))
			return binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(record.ID[8:]))
		}
	}
	return nil
}

var dateTime64 = regexp.MustCompile(`^DateTime64\((\d)`)

func timeAppender(columnType string) appender {
	if columnType == "DateTime" || strings.HasPrefix(columnType, "DateTime(") {
		return func(dst []byte, record sinksdk.Record) []byte {
			return binary.LittleEndian.AppendUint32(dst, uint32(record.Time.Unix()))
		}
	}
	match := dateTime64.FindStringSubmatch(columnType)
	if match == nil {
		return nil
	}
	digits, _ := strconv.Atoi(match[1]) // it is one digit
	tick := int64(math.Pow10(9 - digits))
	return func(dst []byte, record sinksdk.Record) []byte {
		return binary.LittleEndian.AppendUint64(dst, uint64(record.Time.UnixNano()/tick))
	}
}
