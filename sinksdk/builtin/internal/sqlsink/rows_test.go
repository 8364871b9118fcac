package sqlsink_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func createsItsOwnTable(t *testing.T, s server) {
	records := sinktest.Batch("\x00\xff").Records
	records[0].Time = time.Date(2024, 2, 29, 23, 59, 58, 123456000, time.UTC)
	write(t, sinktest.Open(t, s.factory, s.url), records)
	utc := "time"
	if s.factory.Scheme == "postgres" {
		utc = "time AT TIME ZONE 'UTC'"
	}
	got := s.sql(t, fmt.Sprintf("SELECT id, %s, lower(%s) FROM penstock_records", utc, s.hexOfBytes))
	if want := records[0].ID.String() + "|2024-02-29 23:59:58.123456|00ff"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func holdsUntilTheTableFits(t *testing.T, s server) {
	table := s.nameTable()
	batch := sinktest.Batch("one", "two")
	attempt := func() error {
		return expect.Attempter(s.factory)(t, table.sinkURL("id-column=id", "time-column=at"), batch)
	}
	expect.Hold(t, attempt(), "does not exist")
	for _, c := range []struct{ columns, cause string }{
		{"id text, at timestamp(6), body text", `no column "payload"`},
		{"id text, at timestamp(6), payload integer", "a whole record needs"},
		{"id text, at timestamp(6), payload char(9)", "a whole record needs"},
		{"id varchar(31), at timestamp(6), payload text", "an ID needs"},
		{"id bigint, at timestamp(6), payload text", "an ID needs"},
		{"id text, at date, payload text", "a time needs"},
		{"id text, at timestamp(6), payload text, tenant integer NOT NULL", "tenant"},
		{"id text, at timestamp(6) UNIQUE, payload text", "plicate"},
	} {
		s.sql(t, fmt.Sprintf("DROP TABLE IF EXISTS %s; CREATE TABLE %[1]s (%s, %s)", table.name, s.counter, c.columns))
		batch.Records[1].Time = batch.Records[0].Time
		expect.Hold(t, attempt(), c.cause)
		if rows := s.sql(t, "SELECT count(*) FROM "+table.name); rows != "0" {
			t.Fatalf("%s: %s rows were stored", c.columns, rows)
		}
	}
	s.sql(t, fmt.Sprintf("DROP TABLE %s; CREATE TABLE %[1]s (%s, id varchar(32), at timestamp(6), payload text)", table.name, s.counter))
	if err := attempt(); err != nil {
		t.Fatal(err)
	}
	table.wantPayloads(t, []string{"one", "two"})
}

func rejectsOnlyWhatTheColumnCannotHold(t *testing.T, s server) {
	const nul, badUTF8, rawSurrogate = "{\"a\": \"\x00\"}", "{\"a\": \"caf\xe9\"}", "{\"a\": \"\xed\xa0\x80\"}"
	const escapedNUL, loneSurrogate = `{"a": "\u0000"}`, `{"a": "\ud800"}`
	payloads := numbered(10_000)
	for i, odd := range []string{nul, badUTF8, rawSurrogate, escapedNUL, loneSurrogate} {
		payloads = slices.Insert(payloads, i*2500+i, odd)
	}
	rejected := map[string][]string{
		"bytea": nil, "text": {nul, badUTF8, rawSurrogate}, "jsonb": {nul, badUTF8, rawSurrogate, escapedNUL, loneSurrogate},
	}
	if s.factory.Scheme == "mysql" {
		rejected = map[string][]string{
			"longblob": nil, "text": {badUTF8, rawSurrogate}, "json": {nul, badUTF8, rawSurrogate, loneSurrogate},
		}
	}
	for columnType, dead := range rejected {
		for _, onConflict := range []string{"reject", "ignore"} {
			t.Run(columnType+"-"+onConflict, func(t *testing.T) {
				table := s.newTable(t, "payload "+columnType)
				wantSame(t, "dead letters", deliver(t, table.open(t, "on-conflict="+onConflict), sinktest.Batch(payloads...).Records), dead)
				table.wantPayloads(t, slices.DeleteFunc(slices.Clone(payloads), func(p string) bool { return slices.Contains(dead, p) }))
			})
		}
	}
}

func spreadsFields(t *testing.T, s server) {
	good := []string{
		`{"user":"a\tb \"c\" \\ \ud83c\udf0a","amount":12345678901234567890.25,"paid":true,"tags":["x"],"at":"2024-05-06T07:08:09Z","other":1}`,
		` {"user":{"id":1},"amount":"7","paid":false,"tags":"one"}`,
		`{"user":"first","\u0075ser":"","amount":null}`,
		`{"user":"\\N","USER":"not this"}`,
	}
	bad := []string{`[1]`, `null`, `"text"`, `{"user":"a"} x`, `{"user":`, `{"amount":"much"}`, `{"user":"\ud800"}`, "{\"user\":\"\\n\xff\"}", "{\"user\":\"\xff\"}"}
	want := []string{
		"a>b \"c\" \\ 🌊|12345678901234567890.25|yes|[\"x\"]|2024-05-06 07:08:09",
		`{"id":1}|7.00|no|"one"|-`,
		`|-|-|-|-`,
		`\N|-|-|-|-`,
	}
	const asText = `SELECT coalesce(replace(who, '` + "\t" + `', '>'), '-'), coalesce(nullif(concat(amount), ''), '-'),
		CASE WHEN paid THEN 'yes' WHEN NOT paid THEN 'no' ELSE '-' END,
		coalesce(nullif(concat(tags), ''), '-'), coalesce(nullif(concat(at), ''), '-') FROM %s ORDER BY n`
	for _, options := range []string{"on-conflict=reject", "on-conflict=ignore", "column=payload"} {
		t.Run(options, func(t *testing.T) {
			table := s.newTable(t, "who text, amount numeric(22,2), paid boolean, tags "+s.jsonType+", at timestamp NULL, payload "+s.bytesType)
			sink := table.open(t, "fields=user:who,amount,paid,tags,at", options)
			wantSame(t, "dead letters", deliver(t, sink, sinktest.Batch(slices.Concat(good[:2], bad, good[2:])...).Records), bad)
			query := asText
			if s.factory.Scheme == "mysql" {
				query = "SET time_zone = '+00:00'; " + query
			}
			wantSame(t, "rows", strings.Split(s.sql(t, fmt.Sprintf(query, table.name)), "\n"), want)
			if options == "column=payload" {
				table.wantPayloads(t, good)
			} else if kept := s.sql(t, "SELECT count(payload) FROM "+table.name); kept != "0" {
				t.Fatalf("%s whole records were kept", kept)
			}
		})
	}
}

func rejectsOrIgnoresConflicts(t *testing.T, s server) {
	for onConflict, dead := range map[string][]string{"reject": {"a", "too long", "old"}, "ignore": {"too long"}} {
		table := s.newTable(t, "payload varchar(4) UNIQUE")
		s.sql(t, "INSERT INTO "+table.name+" (payload) VALUES ('old')")
		records := sinktest.Batch("a", "b", "a", "too long", "c", "old", "d").Records
		wantSame(t, "dead letters", deliver(t, table.open(t, "on-conflict="+onConflict), records), dead)
		table.wantPayloads(t, []string{"old", "a", "b", "c", "d"})
	}
}
