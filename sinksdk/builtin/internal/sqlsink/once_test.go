package sqlsink_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

func keepsTheContract(t *testing.T, s server) {
	longText := "text"
	if s.factory.Scheme == "mysql" {
		longText = "longtext"
	}
	for _, c := range []struct {
		columnType, onConflict string
		payloads               sinktest.Payloads
		poison                 []byte
	}{
		{s.bytesType, "reject", sinktest.AnyBytes, nil},
		{s.bytesType, "ignore", sinktest.AnyBytes, nil},
		{longText, "reject", sinktest.Text, []byte("caf\xe9")},
		{s.jsonType, "reject", sinktest.JSON, []byte(`{"n":`)},
		{s.jsonType, "ignore", sinktest.JSON, []byte(`{"n":`)},
	} {
		t.Run(c.columnType+"-"+c.onConflict, func(t *testing.T) {
			sinktest.Run(t, sinktest.Subject{
				Factory: s.factory, Deduplicates: true, Payloads: c.payloads, Poison: c.poison,
				NewDestination: func(t *testing.T) sinktest.Destination {
					p := startProxy(t, s.addr)
					table := s.at(p.addr).newTable(t, "payload "+c.columnType)
					return sinktest.Destination{URL: table.sinkURL("on-conflict=" + c.onConflict), Stall: p.stall, Read: func() ([][]byte, error) {
						return asBytes(table.payloads(t)), nil
					}}
				},
			})
		})
	}
}

func reopen(t *testing.T, sink sinksdk.Sink) {
	t.Helper()
	_ = sink.Close() // a cut connection may fail to say goodbye
	if err := sink.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func (tb table) awaitRows(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if tb.sql(t, "SELECT count(*) FROM "+tb.name) == "0" {
			return errors.New("no row is committed")
		}
		return nil
	})
}

func storesEachRowOnceWhenTheConnectionIsCut(t *testing.T, s server) {
	p := startProxy(t, s.addr)
	table := s.at(p.addr).newTable(t, "payload text")
	sink, payloads := table.open(t), numbered(20_000)
	records := sinktest.Batch(payloads...).Records

	p.armed.Store(&trap{`{"n": 99`, func(server net.Conn, unsent []byte) { _, _ = server.Write(unsent[:len(unsent)/2]) }})
	expect.Hold(t, sink.Write(t.Context(), sinksdk.Batch{Records: records[:15_000]}), "")
	table.wantPayloads(t, nil)

	reopen(t, sink)
	hangUp, outcome := p.swallowReply(t, s.commit), make(chan error, 1)
	go func() { outcome <- sink.Write(t.Context(), sinksdk.Batch{Records: records[:15_000]}) }()
	table.awaitRows(t)
	hangUp()
	expect.Hold(t, <-outcome, "")

	reopen(t, sink)
	write(t, sink, records[:7_000])
	write(t, sink, records[7_000:])
	table.wantPayloads(t, payloads)
}

func waitsOutACommitThatArrivesLate(t *testing.T, s server) {
	// With 0 the late commit creates the mark; otherwise it moves it.
	for _, stored := range []int{0, 10} {
		p := startProxy(t, s.addr)
		table := s.at(p.addr).newTable(t, "payload text")
		sink, payloads := table.open(t), numbered(100)
		records := sinktest.Batch(payloads...).Records
		if stored > 0 {
			write(t, sink, records[:stored])
		}
		arrive := make(chan struct{})
		p.armed.Store(&trap{s.commit, func(server net.Conn, unsent []byte) {
			<-arrive
			_, _ = server.Write(unsent)
			<-t.Context().Done()
		}})
		var unanswered sync.WaitGroup
		unanswered.Go(func() { _ = sink.Write(t.Context(), sinksdk.Batch{Records: records[stored:60]}) })
		t.Cleanup(unanswered.Wait)
		testbed.Eventually(t, func() error {
			if p.armed.Load() != nil {
				return errors.New("no commit was sent")
			}
			return nil
		})

		restarted, second := table.open(t), make(chan error, 1)
		go func() { second <- restarted.Write(t.Context(), sinksdk.Batch{Records: records[stored:]}) }()
		testbed.Eventually(t, func() error {
			if len(second) == 0 && s.sql(t, s.lockWaiters) == "0" {
				return errors.New("nothing waits for the mark")
			}
			return nil
		})
		close(arrive)
		if err := <-second; err != nil {
			t.Fatal(err)
		}
		table.wantPayloads(t, payloads)
	}
}

// The server sees no end of the connection, as when a firewall forgets it.
func goesOnWhenAConnectionIsLostInATransaction(t *testing.T, s server) {
	p := startProxy(t, s.addr)
	table := s.at(p.addr).newTable(t, "payload text")
	sink, payloads := table.open(t), numbered(10)
	batch := sinktest.Batch(payloads...)
	lost, giveUp := context.WithCancel(t.Context())
	p.armed.Store(&trap{s.commit, func(net.Conn, []byte) {
		giveUp()
		<-t.Context().Done()
	}})
	expect.Hold(t, sink.Write(lost, batch), "")

	reopen(t, sink)
	usualTimeout, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	expect.NoError(t, sink.Write(usualTimeout, batch))
	table.wantPayloads(t, payloads)
}

func keepsMarksByRunSinkAndTable(t *testing.T, s server) {
	one, other, payloads := s.newTable(t, "payload text"), s.newTable(t, "payload text"), numbered(3)
	records := sinktest.Batch(payloads...).Records
	write(t, one.open(t, "name=a"), records)
	write(t, one.open(t, "name=b"), records)
	write(t, one.open(t, "name=a"), records[:2])
	write(t, other.open(t, "name=a"), records[:2])
	write(t, other.open(t, "name=a"), sinktest.Batch("another run").Records)

	one.wantPayloads(t, slices.Concat(payloads, payloads))
	other.wantPayloads(t, append(payloads[:2:2], "another run"))
	got := s.sql(t, fmt.Sprintf("SELECT sink, table_name, seq FROM penstock_marks WHERE run = '%s' ORDER BY seq, sink", records[0].ID.Run()))
	if want := fmt.Sprintf("a|%s|2\na|%s|3\nb|%[2]s|3", other.name, one.name); got != want {
		t.Fatalf("marks:\n%s\nwant:\n%s", got, want)
	}
}
