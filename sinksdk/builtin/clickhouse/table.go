package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const (
	defaultTable = "penstock_records"
	rowBinary    = "RowBinary"
	jsonEachRow  = "JSONEachRow"
)

// table is where the options say that records go.
type table struct {
	database, name string // without a database, the connection's
	create         bool
	format         string

	payloadColumn, idColumn, timeColumn string
}

func parseTable(options url.Values) (table, error) {
	for _, name := range []string{"table", "column", "id-column", "time-column"} {
		if options.Has(name) && options.Get(name) == "" { // most often a variable that was not set
			return table{}, fmt.Errorf("%s: it is empty", name)
		}
	}
	t := table{
		name:          options.Get("table"),
		payloadColumn: cmp.Or(options.Get("column"), "payload"),
		idColumn:      options.Get("id-column"),
		timeColumn:    options.Get("time-column"),
	}
	switch format := options.Get("format"); {
	case strings.EqualFold(format, rowBinary):
		t.format = rowBinary
	case !strings.EqualFold(format, jsonEachRow):
		return table{}, fmt.Errorf("format: %q is neither RowBinary nor JSONEachRow", format)
	case t.name == "":
		return table{}, errors.New("format: JSONEachRow needs a table")
	case options.Has("column") || options.Has("id-column") || options.Has("time-column"):
		return table{}, errors.New("format: with JSONEachRow the record's keys name the columns, so column, id-column and time-column do not apply")
	default:
		t.format = jsonEachRow
	}
	if t.name == "" {
		t.name, t.create = defaultTable, true
		t.idColumn, t.timeColumn = cmp.Or(t.idColumn, "id"), cmp.Or(t.timeColumn, "time")
	}
	if database, name, qualified := strings.Cut(t.name, "."); qualified {
		if database == "" || name == "" {
			return table{}, fmt.Errorf("table: %q is neither TABLE nor DATABASE.TABLE", t.name)
		}
		t.database, t.name = database, name
	}
	if t.payloadColumn == t.idColumn || t.payloadColumn == t.timeColumn || t.idColumn != "" && t.idColumn == t.timeColumn {
		return table{}, errors.New("column, id-column and time-column must differ")
	}
	return t, nil
}

func (t table) String() string { return strings.TrimPrefix(t.database+"."+t.name, ".") }

func (t table) quoted() string {
	if t.database == "" {
		return identifier(t.name)
	}
	return identifier(t.database) + "." + identifier(t.name)
}

var escaper = strings.NewReplacer(`\`, `\\`, "`", "\\`", `'`, `\'`)

func identifier(name string) string { return "`" + escaper.Replace(name) + "`" }
func literal(text string) string    { return "'" + escaper.Replace(text) + "'" }

// description is what the server says of a table.
type description struct {
	// engine is "" if there is no such table.
	engine, definition string
	columnTypes        map[string]string
	// serverDefaults are the MergeTree settings that a definition may override.
	serverDefaults map[string]string
}

// callsForEachPartition reports whether a function may fail for one partition of a
// batch when another is stored, as those of the sorting key and the TTL can.
func (d description) callsForEachPartition(function string) bool {
	before, after, _ := strings.Cut(d.definition, " ORDER BY ")
	return function != "" && strings.Contains(before, " PARTITION BY ") && strings.Contains(after, function+"(")
}

func (t table) describeOrCreate(ctx context.Context, server *server, profile profile) (description, error) {
	found, err := t.describe(ctx, server)
	if err == nil && found.engine == "" && t.create {
		if _, err := server.query(ctx, t.createStatement(profile)); err != nil {
			return found, fmt.Errorf("creating table %s: %w", t, err)
		}
		found, err = t.describe(ctx, server)
	}
	if err == nil && found.engine == "" {
		err = fmt.Errorf("table %s does not exist, or the user has no right to it", t)
	}
	return found, err
}

// where selects the table's rows of a system table, which has its name in that column.
func (t table) where(column string) string {
	database := "currentDatabase()"
	if t.database != "" {
		database = literal(t.database)
	}
	return " WHERE database = " + database + " AND " + column + " = " + literal(t.name)
}

// storesOnePart reports whether an insert is known to be atomic. It asks anew,
// since a view may have been added.
func (t table) storesOnePart(ctx context.Context, server *server) bool {
	found, _ := server.pairs(ctx, "name", "engine",
		"system.tables"+t.where("name")+" AND engine LIKE '%MergeTree' AND partition_key = '' AND empty(dependencies_table)")
	return len(found) > 0
}

func (t table) describe(ctx context.Context, server *server) (found description, err error) {
	engines, err := server.pairs(ctx, "engine", "engine_full", "system.tables"+t.where("name"))
	if err != nil {
		return found, err
	}
	for engine, definition := range engines {
		found.engine, found.definition = engine, definition
	}
	// This only sharpens a warning, so the right to read it is not required.
	found.serverDefaults, _ = server.pairs(ctx, "name", "value", "system.merge_tree_settings WHERE name LIKE '%deduplication_window'")
	found.columnTypes, err = server.pairs(ctx, "name", "type", "system.columns"+t.where("table"))
	return found, err
}

func (t table) createStatement(profile profile) string {
	timeType, settings := "DateTime", ""
	if profile.hasTokens() { // both came before tokens did
		timeType, settings = "DateTime64(6, 'UTC')", " SETTINGS "+plainWindow+" = 1000"
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%[2]s String, %[3]s %s, %s String) ENGINE = MergeTree ORDER BY (%[3]s, %[2]s)%[6]s",
		t.quoted(), identifier(t.idColumn), identifier(t.timeColumn), timeType, identifier(t.payloadColumn), settings)
}
