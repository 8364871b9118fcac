package postgres

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/sqlsink"
)

const (
	// The signature, no flags and no extension.
	binaryHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	binaryTrailer = "\xff\xff"
	jsonbVersion  = 1
	// Times count microseconds from the start of 2000.
	epochUnixMicro = 946_684_800_000_000
)

// writeBinary spells records in COPY's binary format, in which neither side
// looks for escapes. It knows the types that typeOf allows, and so no fields.
func writeBinary(w *bufio.Writer, t *table, records []sinksdk.Record) {
	out := append(make([]byte, 0, 128), binaryHeader...)
	for r := range records {
		record := &records[r]
		out = binary.BigEndian.AppendUint16(out, uint16(len(t.Columns)))
		for i := range t.Columns {
			out = append(out, 0, 0, 0, 0)
			start := len(out)
			var payload []byte
			switch source, baseType := t.Columns[i].Source, t.baseTypes[i]; {
			case source == sqlsink.FromPayload && baseType == "jsonb":
				out, payload = append(out, jsonbVersion), record.Payload
			case source == sqlsink.FromPayload:
				payload = record.Payload
			case source == sqlsink.FromTime:
				out = binary.BigEndian.AppendUint64(out, uint64(record.Time.UnixMicro()-epochUnixMicro))
			case baseType == "uuid" || baseType == "bytea":
				out = append(out, record.ID[:]...)
			default:
				out = hex.AppendEncode(out, record.ID[:])
			}
			binary.BigEndian.PutUint32(out[start-4:], uint32(len(out)-start+len(payload)))
			if payload != nil {
				_, _ = w.Write(out)
				_, _ = w.Write(payload)
				out = out[:0]
			}
		}
	}
	_, _ = w.Write(append(out, binaryTrailer...))
}
