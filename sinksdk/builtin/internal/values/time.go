package values

import (
	"bytes"
	"regexp"
)

// PostgreSQL takes these words for a date or a time.
var timeWords = regexp.MustCompile(`(?i)epoch|infinity|now|today|tomorrow|yesterday`)

func (v *Value) parseTime(kind Kind) error {
	if kind == Timestamp && bytes.IndexByte(v.Text, 'T') > 0 && v.Time.UnmarshalText(v.Text) == nil {
		v.Form = IsTime
		return nil
	}
	if !bytes.ContainsAny(v.Text, "0123456789") && !timeWords.Match(v.Text) {
		return errNotTime
	}
	return nil
}
