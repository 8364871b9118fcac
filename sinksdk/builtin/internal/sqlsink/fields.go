package sqlsink

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotObject = errors.New("the record is not a JSON object")
	errNotText   = errors.New("its string is not valid Unicode")
)

// member is a JSON value inside a payload. Unlike json.RawMessage it is no copy:
// Unmarshal passes part of its input, and the payload outlives the row.
type member []byte

func (m *member) UnmarshalJSON(value []byte) error {
	*m = value
	return nil
}

// unescaped is the content of a JSON string. Going through a Go string would
// copy it once more.
type unescaped []byte

func (u *unescaped) UnmarshalText(text []byte) error {
	*u = append(unescaped{}, text...)
	return nil
}

// readObject replaces the members with those of the payload. Of two with one
// key the last wins, as in both databases.
func readObject(payload []byte, members map[string]member) error {
	clear(members)
	// Unmarshal alone would let null through.
	if !bytes.HasPrefix(bytes.TrimLeft(payload, " \t\r\n"), []byte("{")) || json.Unmarshal(payload, &members) != nil {
		return errNotObject
	}
	return nil
}

// fieldValue spells a JSON value for a column. Numbers stay as they were
// written, so that no digit is lost on the way.
func fieldValue(value member, kind Kind) ([]byte, error) {
	switch {
	case value == nil || value[0] == 'n':
		return nil, nil
	case value[0] != '"' || kind == JSON:
		return value, nil
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1], nil
	case !utf8.Valid(value) || hasLoneSurrogate(value):
		// Unmarshal would quietly put U+FFFD in their place.
		return nil, errNotText
	}
	var text unescaped
	err := json.Unmarshal(value, &text)
	return text, err
}

// hasLoneSurrogate looks through the escapes of a well-formed JSON string.
func hasLoneSurrogate(quoted []byte) bool {
	for i := 0; i < len(quoted); i++ {
		if quoted[i] != '\\' {
			continue
		}
		if first := escapedUnit(quoted[i:]); utf16.IsSurrogate(first) {
			i += len(`\uXXXX`)
			if utf16.DecodeRune(first, escapedUnit(quoted[i:])) == utf8.RuneError {
				return true
			}
		}
		i++ // what follows a backslash starts no escape
	}
	return false
}

// escapedUnit returns the value of a leading \uXXXX, or 0.
func escapedUnit(text []byte) rune {
	if !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit)
}
