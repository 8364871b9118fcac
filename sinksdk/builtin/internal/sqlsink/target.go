package sqlsink

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/values"
)

const (
	// MarksTable holds the last sequence number stored, by run, sink and table.
	MarksTable   = "penstock_marks"
	defaultTable = "penstock_records"
)

// Options returns the options that every SQL sink takes.
func Options() []sinksdk.Option {
	return []sinksdk.Option{
		{Name: "table", Help: "TABLE or SCHEMA.TABLE; without it, " + defaultTable + " is created"},
		{Name: "column", Help: "the column for the whole record; payload, unless fields is given"},
		{Name: "id-column", Help: "a column for the record ID"},
		{Name: "time-column", Help: "a column for the time when the record was received"},
		{Name: "fields", Help: "top-level JSON keys to spread over columns: a,b,key:column"},
		{Name: "on-conflict", Default: "reject", Help: "reject or ignore a row that breaks a unique index"},
		{Name: "password", Secret: true, Help: "replaces the password in the URL"},
	}
}

// Source is the part of a record that fills a column.
type Source int

// The parts of a record.
const (
	FromPayload Source = iota
	FromField
	FromID
	FromTime
)

// Column is one column that the sink fills.
type Column struct {
	Name   string
	Source Source
	// Field has a key only for FromField, and a type once the table has been read.
	// An ID takes 16 bytes of the kind Bytes.
	values.Field
}

// HoldsContent reports whether the producer chose the column's values. An
// error in any other column cannot be a record's fault.
func (c Column) HoldsContent() bool { return c.Source == FromPayload || c.Source == FromField }

// Target is where the options say that records go.
type Target struct {
	// Schema is empty for the connection's own.
	Schema, Table string
	// Create is set when the table is the sink's own.
	Create          bool
	Columns         []Column
	IgnoreConflicts bool
}

// HasFields reports whether records must be JSON objects.
func (t Target) HasFields() bool {
	return slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Source == FromField })
}

// ParseTarget reads the values of Options.
func ParseTarget(options url.Values) (Target, error) {
	for _, name := range []string{"table", "column", "id-column", "time-column", "fields"} {
		// An empty value is most often a variable that was not set.
		if value := options.Get(name); options.Has(name) && value == "" || strings.ContainsRune(value, 0) {
			return Target{}, fmt.Errorf("%s: %q is not a name", name, value)
		}
	}
	target := Target{Table: cmp.Or(options.Get("table"), defaultTable), Create: !options.Has("table")}
	if schema, table, qualified := strings.Cut(target.Table, "."); qualified {
		if schema == "" || table == "" {
			return Target{}, fmt.Errorf("table: %q is neither TABLE nor SCHEMA.TABLE", target.Table)
		}
		target.Schema, target.Table = schema, table
	}
	switch onConflict := options.Get("on-conflict"); onConflict {
	case "reject":
	case "ignore":
		target.IgnoreConflicts = true
	default:
		return Target{}, fmt.Errorf("on-conflict: %q is neither reject nor ignore", onConflict)
	}
	var err error
	target.Columns, err = parseColumns(options, target.Create)
	return target, err
}

func parseColumns(options url.Values, ownTable bool) ([]Column, error) {
	id, received, payload := options.Get("id-column"), options.Get("time-column"), options.Get("column")
	if ownTable {
		id, received = cmp.Or(id, "id"), cmp.Or(received, "time")
	}
	if !options.Has("fields") {
		payload = cmp.Or(payload, "payload")
	} else if ownTable {
		return nil, errors.New("fields: also give table, since only you know the types of its columns")
	}
	columns := slices.DeleteFunc(
		[]Column{{Name: id, Source: FromID}, {Name: received, Source: FromTime}, {Name: payload, Source: FromPayload}},
		func(c Column) bool { return c.Name == "" })
	for _, list := range options["fields"] {
		for field := range strings.SplitSeq(list, ",") {
			field = strings.TrimSpace(field)
			key, name := field, field
			if colon := strings.LastIndexByte(field, ':'); colon >= 0 {
				key, name = field[:colon], field[colon+1:]
			}
			if key == "" || name == "" {
				return nil, fmt.Errorf("fields: %q is neither KEY nor KEY:COLUMN", field)
			}
			columns = append(columns, Column{Name: name, Source: FromField, Field: values.Field{Key: key}})
		}
	}
	for i, column := range columns {
		if slices.ContainsFunc(columns[:i], func(earlier Column) bool { return earlier.Name == column.Name }) {
			return nil, fmt.Errorf("the column %q is filled twice", column.Name)
		}
	}
	return columns, nil
}
