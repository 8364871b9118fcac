// Package recordjson writes the JSON form of a record, for sinks and commands
// alike: an object with id, time, and payload or payload_base64.
package recordjson

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"time"
	"unicode/utf8"
)

// TimeLayout is how the form spells a time, in UTC.
const TimeLayout = "2006-01-02T15:04:05.000000Z"

// Field is a further string member of the object. Its name needs no escaping.
type Field struct{ Name, Text string }

// Encoder is for one goroutine. Its zero value is ready.
type Encoder struct {
	// Neighbouring records mostly share a time, so its text is kept.
	time     time.Time
	timeText [48]byte
	timeSize int
}

// Append appends a record's object, with any further fields before its payload.
func (e *Encoder) Append(out []byte, id [16]byte, received time.Time, payload []byte, further ...Field) []byte {
	out, rest := e.Begin(out, id, received, payload, further...)
	out, _ = rest.Append(out, math.MaxInt)
	return out
}

// Begin appends a record's object up to its payload, which can then follow in parts.
func (e *Encoder) Begin(out []byte, id [16]byte, received time.Time, payload []byte, further ...Field) ([]byte, Rest) {
	if e.timeSize == 0 || !received.Equal(e.time) {
		e.time, e.timeSize = received, len(received.UTC().AppendFormat(e.timeText[:0], TimeLayout))
	}
	out = hex.AppendEncode(append(out, `{"id":"`...), id[:])
	out = append(append(out, `","time":"`...), e.timeText[:e.timeSize]...)
	for _, field := range further {
		out = appendEscaped(append(out, `","`+field.Name+`":"`...), bytes.ToValidUTF8([]byte(field.Text), []byte("\uFFFD")))
	}
	if utf8.Valid(payload) {
		return append(out, `","payload":"`...), Rest{payload, true}
	}
	return append(out, `","payload_base64":"`...), Rest{payload, false}
}

// Rest is what remains of an object that has been begun.
type Rest struct {
	// Payload is the part that is not yet appended.
	Payload []byte
	isText  bool
}

// Append adds at most room bytes, and reports whether that ended the object. It
// needs a room of 20 to be sure of progress.
func (r *Rest) Append(out []byte, room int) (_ []byte, ended bool) {
	const closing, longestEscape = `"}`, len(`\u0000`)
	// Base64 has no padding in the middle only if the parts are multiples of three.
	size := min(len(r.Payload), (room-len(closing))/longestEscape/3*3)
	if r.isText {
		out = appendEscaped(out, r.Payload[:size])
	} else {
		out = base64.StdEncoding.AppendEncode(out, r.Payload[:size])
	}
	if r.Payload = r.Payload[size:]; len(r.Payload) > 0 {
		return out, false
	}
	return append(out, closing...), true
}

// spellings has how each byte is written in a JSON string, and last its length.
var spellings = func() (table [256][8]byte) {
	short := map[byte]string{'"': `\"`, '\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}
	for i := range table {
		text := string([]byte{byte(i)})
		if i < ' ' {
			text = fmt.Sprintf(`\u%04x`, i)
		}
		table[i][7] = byte(copy(table[i][:], cmp.Or(short[byte(i)], text)))
	}
	return table
}()

// appendEscaped is written out because encoding/json allocates for each value. It
// treats all bytes alike, since in JSON a test for quotes is often mispredicted.
func appendEscaped(line, text []byte) []byte {
	var scratch [512 + 8]byte
	for len(text) > 0 {
		part := text[:min(len(text), 512/len(`\u0000`))]
		line, text = append(line, scratch[:escape(&scratch, part)]...), text[len(part):]
	}
	return line
}

func escape(into *[512 + 8]byte, text []byte) (size uint) {
	for _, b := range text {
		*(*[8]byte)(into[size%512:]) = spellings[b] // the remainder only spares a bounds check
		size += uint(spellings[b][7])
	}
	return size
}
