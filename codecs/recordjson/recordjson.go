// Package recordjson writes the JSON form of a record, for sinks and commands
// alike: an object with id, time, and payload or payload_base64.
package recordjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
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

// escapes holds the letter that follows a backslash, for each byte that JSON
// does not allow in a string.
var escapes = func() (table [256]byte) {
	for control := range ' ' {
		table[control] = 'u'
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = '"', '\\', 'n', 'r', 't'
	return table
}()

// appendEscaped is written out because encoding/json allocates for each value.
func appendEscaped(line, text []byte) []byte {
	copied := 0
	for i, b := range text {
		letter := escapes[b]
		if letter == 0 {
			continue
		}
		line = append(append(line, text[copied:i]...), '\\', letter)
		if letter == 'u' {
			line = append(line, '0', '0', '0'+b>>4, "0123456789abcdef"[b&15])
		}
		copied = i + 1
	}
	return append(line, text[copied:]...)
}
