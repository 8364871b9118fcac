package sqlsink_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/values"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func namesEveryBadRecordAtOnce(t *testing.T, s server) {
	for _, onConflict := range []string{"reject", "ignore"} {
		table := s.newTable(t, "payload text, x integer UNIQUE CHECK (x >= 0), word varchar(3)")
		payloads, causes := numbered(1000), map[int]string{}
		spoil := func(i int, payload, cause string) { payloads[i], causes[i] = payload, cause }
		spoil(5, `{"n":-5}`, "constraint")
		spoil(40, `{"n":"forty"}`, `the key "n" is not a whole number`)
		spoil(41, `{"n":41,"word":"four"}`, "too long")
		spoil(42, `[]`, "not a json object")
		spoil(500, `{"n":-1}`, "constraint")
		spoil(999, `{"n":1e10}`, `the key "n" is out of the column's range`)
		payloads[900] = `{"n":41}` // the key of a bad record is free
		good := slices.Clone(payloads)
		for _, i := range []int{901, 902, 903} {
			// The first row is stored, the second far back in the batch, and the third near.
			payloads[i], good[i] = fmt.Sprintf(`{"n":%d}`, []int{0, 7, 899}[i-901]), ""
			if onConflict == "reject" {
				causes[i] = "duplicate"
			}
		}
		sink, batch := table.open(t, "fields=n:x,word", "column=payload", "on-conflict="+onConflict), sinktest.Batch(payloads...)
		// Indexes count from the start of the batch, though some of it is skipped.
		write(t, sink, batch.Records[:5])

		reasons := sinksdk.Classify(sink.Write(t.Context(), batch)).Reasons
		table.wantPayloads(t, payloads[:5])
		var rest []sinksdk.Record
		for i, record := range batch.Records {
			if cause, isBad := causes[i]; isBad != (reasons[i] != nil) || !strings.Contains(strings.ToLower(fmt.Sprint(reasons[i])), cause) {
				t.Fatalf("%s: got the reason %v, want %q", record.Payload, reasons[i], cause)
			} else if isBad {
				good[i] = ""
			} else {
				rest = append(rest, record)
			}
		}
		write(t, sink, rest)
		table.wantPayloads(t, slices.DeleteFunc(good, func(payload string) bool { return payload == "" }))
	}
}

// After a lost reply a stored record comes again, and the table may have changed.
func judgesNoRecordBelowTheMark(t *testing.T, s server) {
	table, batch := s.newTable(t, "x text, y integer UNIQUE"), sinktest.Batch(`{"x":"a","y":1}`, `{"y":2}`, `{"x":"b"}`, `{"y":1}`)
	write(t, table.open(t, "fields=x,y"), batch.Records[:1])
	s.sql(t, fmt.Sprintf("ALTER TABLE %s DROP COLUMN x; ALTER TABLE %[1]s ADD x integer", table.name))
	expect.Rejection(t, table.open(t, "fields=x,y").Write(t.Context(), batch), 2, 3)
}

// Each spelling is also given to the database by hand, as the text that it holds.
func refusesNoSpellingThatTheDatabaseTakes(t *testing.T, s server) {
	spellings := []string{
		"", " ", "-", ".", "e5", "5", " 5 ", "+5", "- 5", "-0", "05", "5.", ".5", "5.5", "1e2", "0x1F", "1_0", "70000", "abc", "{}", "[]", "[1]",
		"NaN", "-inf", "Infinity", "true", "TRUE", " t", "ye", "o", "of", "0", "10", "epoch", "now", "Today", "allballs", "-infinity", "Jan", "Monday",
		"2024-02-29", "20240229", "Feb 29 2024", `["2024-02-29"]`, "2024-02-29T01:02:03Z", "2024-02-29T01:02:60Z", "J2451187",
		"{A0EEBC99-9c0b4ef8-bb6d6bb9-bd380a11}", "a0eebc999c0b4ef8bb6d6bb9bd380a1",
	}
	types := []string{"smallint", "double precision", "decimal(9,2)", "date", "timestamp"}
	tryEach := `SET sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE'; DELIMITER $$
		CREATE PROCEDURE %s_try(word text) BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING DELETE FROM %[1]s WHERE spelling = word;
		INSERT INTO %[1]s (v, spelling) VALUES (word, word); END $$`
	if s.factory.Scheme == "postgres" {
		types = append(types, "boolean", "uuid")
		tryEach = `CREATE PROCEDURE %s_try(word text) LANGUAGE plpgsql AS $$ BEGIN
			EXECUTE format('INSERT INTO %[1]s (v, spelling) VALUES (%%L, %%1$L)', word); EXCEPTION WHEN data_exception THEN END $$`
	}
	for _, columnType := range types {
		table := s.newTable(t, "v "+columnType+" NULL, spelling text")
		s.sql(t, strings.Replace(fmt.Sprintf(tryEach, table.name), "; DELIMITER", ";\nDELIMITER", 1))
		var payloads []string
		for _, spelling := range spellings {
			payloads = append(payloads, fmt.Sprintf(`{"v":%q}`, spelling))
		}
		reasons := sinksdk.Classify(table.open(t, "fields=v").Write(t.Context(), sinktest.Batch(payloads...))).Reasons
		var calls []string
		for i, reason := range reasons {
			// MySQL takes a fraction for an integer, but only by rounding it.
			if _, beforeSending := errors.AsType[*values.Error](reason); beforeSending && (columnType != "smallint" || !strings.ContainsAny(spellings[i], "5e")) {
				calls = append(calls, fmt.Sprintf("CALL %s_try('%s');", table.name, spellings[i]))
			}
		}
		if len(calls) < 10 {
			t.Errorf("%s: only %d spellings are refused before sending", columnType, len(calls))
		}
		if taken := s.sql(t, strings.Join(calls, "")+"SELECT spelling, v FROM "+table.name); taken != "" {
			t.Errorf("%s takes what the sink refuses:\n%s", columnType, taken)
		}
	}
}
