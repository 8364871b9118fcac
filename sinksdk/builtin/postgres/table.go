package postgres

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/sqlsink"
)

// table is a target as the catalog describes it.
type table struct {
	sqlsink.Target
	// types are those of Columns, and baseTypes see through domains.
	types     []uint32
	baseTypes []string
	takesCopy bool
	// rowsInteract says that it has a trigger, or a foreign key to itself.
	rowsInteract bool
	// contentColumns are filled from a record's content, or generated.
	contentColumns []string
	// contentFreeConstraints cover only IDs, receive times and defaults.
	contentFreeConstraints map[string]bool
	// The types of the generated columns, and of the others that the sink leaves alone.
	generatedTypes, unfilledTypes []string
	// defaultMayOverflow is set unless it is known that none can.
	defaultMayOverflow bool
	// policiesJudgeContent says that row security lets rows in, by what they hold.
	policiesJudgeContent bool
}

func quote(identifier string) string { return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"` }

func qualify(schema, name string) string {
	if schema == "" {
		return quote(name)
	}
	return quote(schema) + "." + quote(name)
}

func (t *table) name() string { return qualify(t.Schema, t.Table) }

// marksName lies beside the table, so that another role or search path still
// finds the same marks.
func (t *table) marksName() string { return qualify(t.Schema, sqlsink.MarksTable) }

func (t *table) columnList() string {
	names := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		names[i] = quote(column.Name)
	}
	return strings.Join(names, ", ")
}

func (t *table) copyStatement(format string) string {
	return "COPY " + t.name() + " (" + t.columnList() + ") FROM STDIN (FORMAT " + format + ")"
}

func (t *table) insertStatement() string {
	parameters := make([]string, len(t.Columns))
	for i := range parameters {
		parameters[i] = "$" + strconv.Itoa(i+1)
	}
	// COPY overrides identity columns too.
	statement := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)", t.name(), t.columnList(), strings.Join(parameters, ", "))
	if t.IgnoreConflicts {
		statement += " ON CONFLICT DO NOTHING"
	}
	return statement
}
