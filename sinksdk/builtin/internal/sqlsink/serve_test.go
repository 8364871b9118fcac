package sqlsink_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/platform/testbed/killloop"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
)

func asBytes(payloads []string) (records [][]byte) {
	for _, payload := range payloads {
		records = append(records, []byte(payload))
	}
	return records
}

func push(t *testing.T, server *testbed.Server, payloads []string) {
	t.Helper()
	producer, err := client.Dial(t.Context(), server.Socket, client.Options{MaxWait: time.Millisecond})
	expect.NoError(t, err)
	t.Cleanup(func() { _ = producer.Close() })
	expect.NoError(t, producer.Push(t.Context(), asBytes(payloads)...))
}

func serverStoresEachAckedRecordOnceThroughKills(t *testing.T, s server) {
	eager, lingering := s.newTable(t, "payload text"), s.newTable(t, "payload "+s.bytesType)
	ledger := killloop.Run(t, eager.sinkURL("name=eager", "linger=0s"), lingering.sinkURL("name=lingering", "linger=25ms"))
	ledger.ExactlyOnce(t, asBytes(eager.payloads(t)))
	ledger.ExactlyOnce(t, asBytes(lingering.payloads(t)))
}

func serverSetsEachBadRecordAsideOnceThroughKills(t *testing.T, s server) {
	table := s.newTable(t, "payload text, x integer CHECK (x >= 0)")
	ledger := killloop.RunWithBadRecords(t, table.sinkURL("fields=n:x", "column=payload"), func(n int) string {
		if n%2 == 0 {
			return fmt.Sprintf(`{"n":"number %d"}`, n)
		}
		return fmt.Sprintf(`{"n":-%d}`, n)
	})
	ledger.ExactlyOnce(t, asBytes(table.payloads(t)))
}

func serverRestartsWithAnotherBatchSizeAfterALostReply(t *testing.T, s server) {
	dir, p, payloads := testbed.ShortDir(t), startProxy(t, s.addr), numbered(1000)
	table := s.at(p.addr).newTable(t, "payload text")
	hangUp := p.swallowReply(t, s.commit)
	server := testbed.Serve(t, dir, "--sink", table.sinkURL("batch-records=300"))
	push(t, server, payloads)
	table.awaitRows(t)
	server.Kill()
	hangUp()

	testbed.Serve(t, dir, "--sink", table.sinkURL("batch-records=77")).AwaitDelivery()
	table.wantPayloads(t, payloads)
}

func serverDeadLettersMalformedRecordsAndGoesOn(t *testing.T, s server) {
	good := numbered(20_000)
	var payloads, malformed []string
	for i, payload := range good {
		malformed = append(malformed, strings.TrimSuffix(payload, "}"))
		payloads = append(payloads, malformed[i], payload)
	}
	table := s.newTable(t, "payload "+s.jsonType)
	server := testbed.Serve(t, testbed.ShortDir(t), "--sink", table.sinkURL("name=db"))
	push(t, server, payloads)
	server.AwaitDelivery()

	table.wantPayloads(t, good)
	exported, err := server.Run("", "dead-letters", "export", "--sink", "db", "--format", "lines")
	if err != nil {
		t.Fatal(err, exported)
	}
	wantSame(t, "dead letters", strings.Split(strings.TrimSuffix(exported, "\n"), "\n"), malformed)
}

func serverHoldsUntilTheTableExists(t *testing.T, s server) {
	table, payloads := s.nameTable(), numbered(100)
	server := testbed.Serve(t, testbed.ShortDir(t), "--sink", table.sinkURL())
	push(t, server, payloads)
	testbed.Eventually(t, func() error {
		if _, status := server.Get("/status"); !strings.Contains(status, "does not exist") {
			return fmt.Errorf("the status names no cause: %s", status)
		}
		return nil
	})
	s.sql(t, fmt.Sprintf("CREATE TABLE %s (%s, payload text)", table.name, s.counter))
	server.AwaitDelivery()
	table.wantPayloads(t, payloads)
}
