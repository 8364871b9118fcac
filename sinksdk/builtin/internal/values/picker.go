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

	"github.com/go-json-experiment/json/jsontext"
)

// ErrNotObject is the fault of a record in which no key can be looked up.
var ErrNotObject = errors.New("the record is not a JSON object")

// Raw is one well-formed JSON value inside a record, or nil if the key is absent.
type Raw []byte

// Broken Unicode matters only in the values that are used, where Convert finds it.
var syntaxOnly = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// IsJSON reports whether the text has the syntax of exactly one JSON value.
func IsJSON(text []byte) bool { return jsontext.Value(text).IsValid(syntaxOnly...) }

// Picker finds the values of a fixed list of keys. It is for one goroutine.
type Picker struct {
	keys  []string
	found []Raw

	// The decoder reads a bytes.Buffer in place, where it would copy any other reader.
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// NewPicker takes top-level keys. One may be given twice.
func NewPicker(keys []string) *Picker { return &Picker{keys: keys, found: make([]Raw, len(keys))} }

// Pick checks the whole record, and returns a value for each key, valid until the
// next call. Of two members with one key the last wins, as in the SQL databases.
func (p *Picker) Pick(record []byte) ([]Raw, error) {
	p.start(record)
	if !p.readObject(record) {
		return nil, ErrNotObject
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, ErrNotObject
	}
	return p.found, nil
}

// Reset lets go of the last record, which would keep its whole batch in memory.
func (p *Picker) Reset() { p.start(nil) }

func (p *Picker) start(record []byte) {
	clear(p.found)
	p.input = *bytes.NewBuffer(record)
	p.decoder.Reset(&p.input, syntaxOnly...)
}

func (p *Picker) readObject(record []byte) (ok bool) {
	if open, err := p.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return false
	}
	for p.decoder.PeekKind() != '}' {
		name := p.readValue(record)
		if name == nil {
			return false
		}
		value := p.readValue(record)
		if value == nil {
			return false
		}
		key, _ := unquote(name) // broken Unicode becomes U+FFFD, which nobody asks for
		for i := range p.keys {
			if p.keys[i] == string(key) {
				p.found[i] = value
			}
		}
	}
	_, err := p.decoder.ReadToken()
	return err == nil
}

// readValue returns a part of the record, which outlives the decoder's next call.
func (p *Picker) readValue(record []byte) Raw {
	value, err := p.decoder.ReadValue()
	if err != nil {
		return nil
	}
	end := int(p.decoder.InputOffset())
	return record[end-len(value) : end : end]
}

// unquote copies a string only if it has escapes, and then checks its Unicode.
func unquote(quoted Raw) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}
