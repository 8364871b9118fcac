// Package recordjson writes the JSON form of a record, for sinks and commands
// alike: an object with id, time, and payload or payload_base64.
package recordjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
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
	timeText []byte
}

// Append appends a record's object, with any further fields before its payload.
func (e *Encoder) Append(out []byte, id [16]byte, received time.Time, payload []byte, further ...Field) []byte {
	if e.timeText == nil || !received.Equal(e.time) {
		e.time, e.timeText = received, received.UTC().AppendFormat(e.timeText[:0], TimeLayout)
	}
	out = hex.AppendEncode(append(out, `{"id":"`...), id[:])
	out = append(append(out, `","time":"`...), e.timeText...)
	for _, field := range further {
		out = appendEscaped(append(out, `","`+field.Name+`":"`...), bytes.ToValidUTF8([]byte(field.Text), []byte("\uFFFD")))
	}
	if utf8.Valid(payload) {
		out = appendEscaped(append(out, `","payload":"`...), payload)
	} else {
		out = base64.StdEncoding.AppendEncode(append(out, `","payload_base64":"`...), payload)
	}
	return append(out, `"}`...)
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
			line = hex.AppendEncode(append(line, "00"...), text[i:i+1])
		}
		copied = i + 1
	}
	return append(line, text[copied:]...)
}
