package sqlsink_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// Both servers take 100 connections. The sinks start, and later write, all at once.
func TestIdleSinksHoldNoConnection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start  func(*testing.T) server
		others string
	}{
		"postgres": {
			func(t *testing.T) server { return postgresServer(testbed.StartPostgres(t, "max_connections=100")) },
			"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'penstock'",
		},
		"mariadb": {
			func(t *testing.T) server { return mysqlServer(t, testbed.StartMariaDB(t, "--max-connections=100")) },
			"SELECT count(*) FROM information_schema.processlist WHERE db = 'app' AND id <> connection_id()",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := c.start(t)
			table, sinks := s.newTable(t, "payload text"), make([]sinksdk.Sink, 120)
			for i := range sinks {
				sink, err := s.factory.New(sinktest.Config(t, s.factory, table.sinkURL(fmt.Sprint("name=sink", i))))
				if err != nil {
					t.Fatal(err)
				}
				sinks[i] = sink
				t.Cleanup(func() { _ = sink.Close() })
			}
			allThenIdle := func(call func(sinksdk.Sink) error) {
				var calls sync.WaitGroup
				for _, sink := range sinks {
					calls.Go(func() {
						if err := call(sink); err != nil {
							t.Error(err)
						}
					})
				}
				if calls.Wait(); t.Failed() {
					t.FailNow()
				}
				testbed.Eventually(t, func() error {
					if count := s.sql(t, c.others); count != "0" {
						return fmt.Errorf("%s connections are open", count)
					}
					return nil
				})
			}
			records := sinktest.Batch("one", "two").Records
			allThenIdle(func(sink sinksdk.Sink) error { return sink.Open(t.Context()) })
			allThenIdle(func(sink sinksdk.Sink) error { return sink.Write(t.Context(), sinksdk.Batch{Records: records[:1]}) })
			allThenIdle(func(sink sinksdk.Sink) error { return sink.Write(t.Context(), sinksdk.Batch{Records: records}) })
			if count := s.sql(t, "SELECT count(*) FROM "+table.name); count != "240" {
				t.Errorf("120 sinks stored %s rows for two records", count)
			}
		})
	}
}
