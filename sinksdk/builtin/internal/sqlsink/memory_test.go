package sqlsink_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
)

func TestPostgresWritesTakeLittleMemory(t *testing.T) {
	s := postgresServer(testbed.StartPostgres(t))
	large, half := strings.Repeat("x", expect.Large), strings.Repeat("x", expect.Large/2)
	for name, c := range map[string]struct {
		columns, options string
		copies           int
		payloads         []string
	}{
		"COPY":             {"payload bytea", "on-conflict=reject", 0, []string{large}},
		"COPY, small ones": {"payload bytea", "on-conflict=reject", 0, slices.Repeat([]string{large[:200]}, 50_000)},
		"COPY of fields":   {"a text, payload bytea", "fields=a&column=payload", 0, []string{`{"a":"` + large + `"}`}},
		"escaped field":    {"a text", "fields=a", 1, []string{`{"a":"\t` + large + `"}`}},
		"INSERT":           {"payload bytea", "on-conflict=ignore", 1, []string{half, half}},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Memory(t, s.newTable(t, c.columns).open(t, c.options), c.copies*expect.Large, c.payloads...)
		})
	}
}

func TestMariaDBWritesTakeLittleMemory(t *testing.T) {
	s := mysqlServer(t, testbed.StartMariaDB(t))
	// The driver collects the values, and then copies them into a packet.
	payloads := slices.Repeat([]string{strings.Repeat("x", 2<<20)}, 7)
	table := s.newTable(t, "payload longblob")
	expect.Memory(t, table.open(t), 2*7*2<<20, payloads...)
}
