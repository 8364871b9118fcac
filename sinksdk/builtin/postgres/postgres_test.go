package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/postgres"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// What every SQL sink must do is tested in package sqlsink.

var attempt = expect.Attempter(postgres.Factory())

// schema is a part of the server that one test has to itself.
type schema struct {
	t    *testing.T
	pg   *testbed.Postgres
	name string
}

func (s schema) sql(statements string) string {
	s.t.Helper()
	return s.pg.SQL(s.t, "postgres", "SET search_path = "+s.name+"; "+strings.ReplaceAll(statements, "SELF", s.name))
}

func (s schema) want(query, want string) {
	s.t.Helper()
	if got := s.sql(query); got != want {
		s.t.Fatalf("%s:\n%s\nwant:\n%s", query, got, want)
	}
}

// url reaches the table t.
func (s schema) url() string { return s.pg.URL("postgres") + "#table=" + s.name + ".t" }

// urlAs is url for the role that is named after the schema.
func (s schema) urlAs() string { return strings.Replace(s.url(), "postgres@", s.name+"@", 1) }

func TestOnOneServer(t *testing.T) {
	t.Parallel()
	pg, count := testbed.StartPostgres(t), 0
	run := func(name string, test func(*testing.T, schema)) {
		count++
		own := fmt.Sprint("s", count)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pg.SQL(t, "postgres", "CREATE SCHEMA "+own)
			test(t, schema{t, pg, own})
		})
	}

	const trigger = `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SET search_path = SELF AS $$ BEGIN %s; RETURN NEW; END $$;
		CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();`
	for _, c := range []struct{ name, setup, cause, mend string }{
		{"MissingPartition", `CREATE TABLE t (payload text, day date DEFAULT now()) PARTITION BY RANGE (day)`,
			"a partition is missing", `CREATE TABLE rest PARTITION OF t DEFAULT`},
		{"SequenceRunsOut", `CREATE TABLE t (n serial, payload text); SELECT setval('t_n_seq', 2147483647)`,
			"a sequence has run out", `ALTER SEQUENCE t_n_seq RESTART`},
		{"SequenceOutgrowsItsColumn", `CREATE SEQUENCE s START 2147483648; CREATE TABLE t (n integer DEFAULT nextval('s'), payload text)`,
			"outgrown", `ALTER TABLE t ALTER n TYPE bigint`},
		{"SequenceIsBehindTheRows", `CREATE TABLE t (n serial PRIMARY KEY, payload text); INSERT INTO t VALUES (1, NULL)`,
			"duplicate key", `DELETE FROM t`},
		{"DefaultBreaksAForeignKey", `CREATE TABLE owners (n integer PRIMARY KEY); CREATE TABLE t (owner integer DEFAULT 1 REFERENCES owners, payload text)`,
			"foreign key", `INSERT INTO owners VALUES (1)`},
		{"Unlogged", `CREATE UNLOGGED TABLE t (payload text)`, "unlogged", `ALTER TABLE t SET LOGGED`},
		{"TriggerRaises", `CREATE TABLE t (payload text);` + fmt.Sprintf(trigger, `RAISE 'closed for now'`),
			"closed for now", `DROP TRIGGER f ON t`},
		{"TriggerRecurses", `CREATE TABLE t (payload text);` + fmt.Sprintf(trigger, `INSERT INTO t VALUES ('x')`),
			"stack depth", `DROP TRIGGER f ON t`},
		{"TriggerLeavesANull", `CREATE TABLE audit (who text NOT NULL); CREATE TABLE t (payload text);` + fmt.Sprintf(trigger, `INSERT INTO audit VALUES (NULL)`),
			"needs a default", `ALTER TABLE audit ALTER who DROP NOT NULL`},
	} {
		run("HoldsWhen"+c.name, func(t *testing.T, s schema) {
			s.sql(c.setup)
			batch := sinktest.Batch("one", "two")
			expect.Hold(t, attempt(t, s.url(), batch), c.cause)
			s.sql(c.mend)
			expect.NoError(t, attempt(t, s.url(), batch))
			s.want("SELECT payload FROM t", "one\ntwo")
		})
	}

	for _, c := range []struct {
		name, setup, bad string
		indexes          []int
	}{
		{"Check", `CREATE TABLE t (payload text CHECK (payload <> '7'))`, "7", []int{2}},
		{"Domain", `CREATE DOMAIN small AS jsonb CHECK (VALUE <> '7'); CREATE TABLE t (payload small)`, "7", []int{2}},
		{"Duplicate", `CREATE TABLE t (n serial PRIMARY KEY, payload text); CREATE UNIQUE INDEX ON t (trim(payload))`, " 1", []int{2}},
		{"GeneratedNull", `CREATE TABLE t (payload jsonb, n integer NOT NULL GENERATED ALWAYS AS (nullif(payload, '7')::integer) STORED)`, "7", []int{2}},
		{"DeferredKey", `CREATE TABLE t (payload text UNIQUE DEFERRABLE INITIALLY DEFERRED)`, "1", nil},
	} {
		run("Rejects"+c.name, func(t *testing.T, s schema) {
			s.sql(c.setup)
			expect.Rejection(t, attempt(t, s.url(), sinktest.Batch("1", "2", c.bad, "3")), c.indexes...)
			s.want("SELECT count(*) FROM t", "0")
		})
	}

	run("CallsAValuePastALimitTooLarge", valuePastALimitIsTooLarge)
	run("NeedsOnlyTheDocumentedRights", needsOnlyTheDocumentedRights)
	run("NoticesAChangedColumn", noticesAChangedColumn)
	run("IsNotMisledByARecordThatImitatesAnError", isNotMisledByARecordThatImitatesAnError)
	run("CopiesAwkwardBytesBesideFields", copiesAwkwardBytesBesideFields)
	run("QuotesNames", quotesNames)
	run("FillsEveryTypeOfIDColumn", fillsEveryTypeOfIDColumn)
}

func valuePastALimitIsTooLarge(t *testing.T, s schema) {
	s.sql(`CREATE TABLE t (payload jsonb UNIQUE)`)
	incompressible := s.sql(`SELECT to_json(string_agg(md5(n::text), '')) FROM generate_series(1, 1000) n`)
	for _, payload := range []string{incompressible, incompressible[:4000] + `"`, strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)} {
		for _, onConflict := range []string{"reject", "ignore"} {
			if err := attempt(t, s.url()+"&on-conflict="+onConflict, sinktest.Batch("1", payload)); !sinksdk.Classify(err).TooLarge {
				t.Errorf("%.20s, on-conflict=%s: got %v, want too large", payload, onConflict, err)
			}
		}
	}
}

func needsOnlyTheDocumentedRights(t *testing.T, s schema) {
	s.sql(`CREATE TABLE t (payload text); CREATE ROLE SELF LOGIN PASSWORD 'p@ss#1'; GRANT USAGE ON SCHEMA SELF TO SELF`)
	passwordFile, batch := filepath.Join(t.TempDir(), "password"), sinktest.Batch("one")
	sinkURL := s.urlAs() + "&password-file=" + passwordFile
	expect.Hold(t, attempt(t, sinkURL, batch), "no such file")
	expect.NoError(t, os.WriteFile(passwordFile, []byte("wrong\n"), 0o600))
	expect.Hold(t, attempt(t, sinkURL, batch), "password authentication failed")
	expect.NoError(t, os.WriteFile(passwordFile, []byte("p@ss#1\n"), 0o600))
	expect.Hold(t, attempt(t, sinkURL, batch), `creating "`+s.name+`"."penstock_marks"`)

	expect.NoError(t, attempt(t, s.url(), sinktest.Batch("by the owner")))
	expect.Hold(t, attempt(t, sinkURL, batch), "permission denied for table penstock_marks")
	s.sql(`GRANT SELECT, INSERT, UPDATE ON penstock_marks TO SELF`)
	expect.Hold(t, attempt(t, sinkURL, batch), "permission denied for table t")
	s.sql(`GRANT INSERT ON t TO SELF; ALTER ROLE SELF SET default_transaction_read_only = on`)
	expect.Hold(t, attempt(t, sinkURL, batch), "read-only")
	s.sql(`ALTER ROLE SELF RESET ALL`)
	expect.NoError(t, attempt(t, sinkURL, batch))
	expect.NoError(t, attempt(t, sinkURL+"&on-conflict=ignore", sinktest.Batch("two")))

	// COPY refuses a table with row security.
	s.sql(`ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (true)`)
	expect.NoError(t, attempt(t, sinkURL, sinktest.Batch("three")))
	s.want("SELECT payload FROM t", "by the owner\none\ntwo\nthree")
}

func noticesAChangedColumn(t *testing.T, s schema) {
	s.sql(`CREATE TABLE t (payload bytea)`)
	sink, batch := sinktest.Open(t, postgres.Factory(), s.url()), sinktest.Batch("one")
	expect.NoError(t, sink.Write(t.Context(), sinktest.Batch("connects")))
	s.sql(`DELETE FROM t; ALTER TABLE t ALTER payload TYPE text`)
	expect.Hold(t, sink.Write(t.Context(), batch), "changed its type")
	expect.NoError(t, sink.Close())
	expect.NoError(t, sink.Open(t.Context()))
	expect.NoError(t, sink.Write(t.Context(), batch))
	s.want("SELECT payload FROM t", "one")
}

func isNotMisledByARecordThatImitatesAnError(t *testing.T, s schema) {
	s.sql(`CREATE TABLE t (v integer)`)
	for bad, want := range map[string][]int{`{"v":"x"}`: {1}, `{"v":"x\nCOPY t, line 1"}`: nil} {
		expect.Rejection(t, attempt(t, s.url()+"&fields=v", sinktest.Batch(`{"v":1}`, bad)), want...)
	}
}

func copiesAwkwardBytesBesideFields(t *testing.T, s schema) {
	s.sql(`CREATE TABLE t (v text, payload text)`)
	const payload = "{\r\n\t" + `"v":"\r\n\\.\n\t\\N"}`
	expect.NoError(t, attempt(t, s.url()+"&fields=v&column=payload", sinktest.Batch(payload)))
	s.want("SELECT v, payload FROM t", "\r\n\\.\n\t\\N|"+payload)
}

func quotesNames(t *testing.T, s schema) {
	s.sql(`CREATE TABLE "t""; Drop.$1" ("Select ""x""" text)`)
	for _, onConflict := range []string{"reject", "ignore"} {
		expect.NoError(t, attempt(t, s.url()+`"; Drop.$1&column=Select "x"&on-conflict=`+onConflict, sinktest.Batch(onConflict)))
	}
	s.want(`TABLE "t""; Drop.$1"`, "reject\nignore")
}

func fillsEveryTypeOfIDColumn(t *testing.T, s schema) {
	for columnType, asHex := range map[string]string{"uuid": "replace(id::text, '-', '')", "bytea": "encode(id, 'hex')", "char(32)": "id"} {
		// Binary COPY, text COPY and INSERT each spell them in their own way.
		for _, option := range []string{"column=v", "fields=v", "column=v&on-conflict=ignore"} {
			s.sql(`DROP TABLE IF EXISTS t; CREATE TABLE t (v text, at timestamp, id ` + columnType + `)`)
			batch := sinktest.Batch("{}", "{}")
			expect.NoError(t, attempt(t, strings.Replace(s.url(), "#", "&timezone=Asia/Tokyo#", 1)+"&id-column=id&time-column=at&"+option, batch))
			var want []string
			for _, record := range batch.Records {
				want = append(want, fmt.Sprint(record.ID, "|", record.Time.UnixMicro()))
			}
			s.want("SELECT "+asHex+", (extract(epoch FROM at) * 1e6)::bigint FROM t", strings.Join(want, "\n"))
		}
	}
}

func TestWrittenRowsSurviveACrashWithSynchronousCommitOff(t *testing.T) {
	t.Parallel()
	pg := testbed.StartPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	pg.SQL(t, "postgres", "CREATE TABLE t (payload text); CHECKPOINT")
	sink := sinktest.Open(t, postgres.Factory(), pg.URL("postgres")+"#table=t")
	for range 20 {
		expect.NoError(t, sink.Write(t.Context(), sinktest.Batch("kept")))
	}
	pg.Crash()
	expect.Hold(t, sink.Write(t.Context(), sinktest.Batch("lost")), "")
	pg.Start()
	if rows := pg.SQL(t, "postgres", "SELECT count(*) FROM t"); rows != "20" {
		t.Fatalf("%s of 20 rows survived", rows)
	}
}

func TestConnectsOverMutualTLS(t *testing.T) {
	t.Parallel()
	pg, ca := testbed.StartPostgres(t), testbed.NewCA(t)
	server, client := ca.Server(), ca.Client()
	for name, source := range map[string]string{"server.crt": server.CertFile, "server.key": server.KeyFile, "ca.crt": ca.File} {
		content, err := os.ReadFile(source)
		expect.NoError(t, err)
		pg.WriteFile("data/"+name, content)
	}
	pg.SQL(t, "postgres", "CREATE ROLE client SUPERUSER LOGIN; ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_ca_file = 'ca.crt'")
	pg.WriteFile("data/pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhostssl all client 127.0.0.1/32 cert\n"))
	pg.Stop()
	pg.Start()

	base, batch := "postgres://client@"+pg.Addr+"/postgres?sslmode=", sinktest.Batch("one")
	identity := "&sslcert=" + client.CertFile + "&sslkey=" + client.KeyFile
	expect.Hold(t, attempt(t, base+"disable", batch), "no encryption")
	expect.Hold(t, attempt(t, base+"verify-full&sslrootcert="+ca.File, batch), "client certificate")
	expect.Hold(t, attempt(t, base+"verify-full&sslrootcert="+testbed.NewCA(t).File+identity, batch), "unknown authority")
	expect.NoError(t, attempt(t, base+"verify-full&sslrootcert="+ca.File+identity, batch))
	if rows := pg.SQL(t, "postgres", "SELECT encode(payload, 'escape') FROM penstock_records"); rows != "one" {
		t.Fatalf("got %q", rows)
	}
}
