package render

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steersTerminal covers control characters, and those that reorder or break a line.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line makes outside text, such as a sink's error, safe for one line of a
// terminal: what would steer it becomes a space.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if steersTerminal(r) {
			return ' '
		}
		return r
	}, text)
}

// Printable spells out, as Go escapes, what a terminal would act on and what is
// not UTF-8.
func Printable(text string) string {
	var shown strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if steersTerminal(r) || r == utf8.RuneError && size == 1 {
			shown.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			shown.WriteString(text[:size])
		}
		text = text[size:]
	}
	return shown.String()
}

// Preview is Printable, cut after that many characters of the original.
func Preview(text string, limit int) string {
	for at := range text {
		if limit <= 0 {
			return Printable(text[:at]) + "…"
		}
		limit--
	}
	return Printable(text)
}

// SafeJSON escapes what would steer a terminal in one line of JSON. Encoders let
// DEL, the 8-bit control characters and the marks of direction through.
func SafeJSON(line []byte) (safe []byte) {
	for at := bytes.IndexFunc(line, steersTerminal); at >= 0; at = bytes.IndexFunc(line, steersTerminal) {
		r, size := utf8.DecodeRune(line[at:])
		safe, line = fmt.Appendf(append(safe, line[:at]...), `\u%04x`, r), line[at+size:]
	}
	return append(safe, line...)
}
