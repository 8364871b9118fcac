// Package values maps the JSON in a record to the values of typed columns. A
// Picker finds the raw values in one pass, and Field.Convert gives each its type.
//
// It refuses only what no supported database would store as it was meant. Any
// other spelling that it does not know is left for the database to judge.
package values

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/go-faster/jx"
	"github.com/go-json-experiment/json/jsontext"
)

// ErrNotObject is the fault of a record in which no key can be looked up.
var ErrNotObject = errors.New("the record is not a JSON object")

// Raw is one well-formed JSON value inside a record, or nil if the key is absent.
type Raw []byte

// IsJSON reports whether the text has the syntax of exactly one JSON value. Broken
// Unicode matters only in the values that are used, where Convert finds it.
func IsJSON(text []byte) bool { return jx.Valid(text) }

// Picker finds the values of a fixed list of keys. It is for one goroutine.
type Picker struct {
	keys    []string
	found   []Raw
	decoder jx.Decoder
}

// NewPicker takes top-level keys. One may be given twice.
func NewPicker(keys []string) *Picker { return &Picker{keys: keys, found: make([]Raw, len(keys))} }

// Pick checks the whole record, and returns a value for each key, valid until the
// next call. Of two members with one key the last wins, as in the SQL databases.
func (p *Picker) Pick(record []byte) ([]Raw, error) {
	clear(p.found)
	p.decoder.ResetBytes(record)
	if p.decoder.ObjBytes(p.readMember) != nil || p.decoder.Skip() != io.EOF { //nolint:errorlint // a wrapped EOF is a value that breaks off
		return nil, ErrNotObject
	}
	return p.found, nil
}

// Reset lets go of the last record, which would keep its whole batch in memory.
func (p *Picker) Reset() {
	clear(p.found)
	p.decoder.ResetBytes(nil)
}

func (p *Picker) readMember(decoder *jx.Decoder, key []byte) error {
	value, err := decoder.Raw()
	for i, wanted := range p.keys {
		if wanted == string(key) && err == nil {
			for value[0] <= ' ' { // Raw includes the white space before it
				value = value[1:]
			}
			p.found[i] = Raw(slices.Clip(value))
		}
	}
	return err
}

// unquote copies a string only if it has escapes, and then checks its Unicode.
// jx would put U+FFFD for a lone surrogate.
func unquote(quoted Raw) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
}
