package httpsink_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/platform/testbed/killloop"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/expect"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// ways are the settings in which the sink's writes are cut differently.
var ways = []string{"format=ndjson", "format=ndjson&in-flight=4", "format=record", "format=record&in-flight=4"}

func inEachWay(t *testing.T, ways []string, test func(t *testing.T, options string)) {
	t.Parallel()
	for _, options := range ways {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			test(t, options)
		})
	}
}

// pushWide sends that many distinct records of a size, and returns them.
func pushWide(t *testing.T, server *testbed.Server, count, size int) (records []string) {
	t.Helper()
	for n := range count {
		records = append(records, fmt.Sprintf("%06d", n)+strings.Repeat("x", size-6))
	}
	_, err := server.Run(strings.Join(records, "\n"), "push")
	expect.NoError(t, err)
	return records
}

// wantStored takes sorted records. The endpoint must hold each once, in any order.
func (e *endpoint) wantStored(t *testing.T, records []string) {
	t.Helper()
	if got := slices.Sorted(strings.FieldsSeq(e.text())); !slices.Equal(got, records) {
		t.Errorf("the endpoint holds %d records, want %d: %.200q", len(got), len(records), e.text())
	}
}

func awaitStatus(t *testing.T, server *testbed.Server, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if status, _ := server.Run("", "status"); !strings.Contains(status, want) {
			return fmt.Errorf("the status does not say %q:\n%s", want, status)
		}
		return nil
	})
}

func answerAll(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// readSlowly stores a request only if its sender waits for as long as the body takes.
func (e *endpoint) readSlowly(bytesPerSecond int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case <-time.After(time.Duration(len(body)) * time.Second / time.Duration(bytesPerSecond)):
			r.Body = io.NopCloser(bytes.NewReader(body))
			e.store(w, r)
		case <-r.Context().Done():
		}
	}
}

func TestABacklogDrainsIntoASlowEndpointInWritesThatFitTheTimeout(t *testing.T) {
	t.Parallel()
	e := startEndpoint(t, nil)
	e.answer(answerAll(http.StatusServiceUnavailable))
	server := serve(t, "--sink", e.URL+"#timeout=1s")
	records := pushWide(t, server, 2000, 1000)
	awaitStatus(t, server, "503")
	const bytesPerTimeout = 1_000_000
	e.answer(e.readSlowly(bytesPerTimeout))
	e.await(t, strings.Join(records, " "))
	for _, request := range e.seen() {
		if request.ContentLength >= bytesPerTimeout {
			t.Fatalf("a request had %d bytes", request.ContentLength)
		}
	}
}

func TestABatchThatMustKeepItsKeyGetsTheTimeThatItNeeds(t *testing.T) {
	t.Parallel()
	for name, restartWith := range map[string]string{"unattended": "", "after a restart": "&batch-records=10&batch-bytes=10KiB"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startEndpoint(t, nil)
			e.answer(answerAll(http.StatusServiceUnavailable))
			sinkURL := e.URL + "#timeout=200ms"
			server := serve(t, "--sink", sinkURL+"&linger=1h&batch-records=100")
			records := pushWide(t, server, 100, 1000)
			first := e.awaitRequests(t, 1)[0]
			if restartWith != "" {
				server.Kill()
			}
			e.answer(e.readSlowly(200_000))
			if restartWith != "" {
				server = testbed.Serve(t, server.DataDir, "--sink", sinkURL+restartWith)
			}
			wantDeadLetters(t, server, 0)
			e.wantStored(t, records)
			for _, request := range e.seen() {
				if key := request.Header.Get("Idempotency-Key"); key != first.Header.Get("Idempotency-Key") {
					t.Fatalf("the batch came again under the key %s", key)
				}
			}
		})
	}
}

func TestRecordsGoToASlowEndpointWithoutAHold(t *testing.T) {
	t.Parallel()
	e := startEndpoint(t, nil)
	e.answer(e.readSlowly(300))
	server := serve(t, "--sink", e.URL+"#format=record&timeout=2s&linger=1h&batch-records=60")
	e.await(t, push(t, server, 0, 60))
	if len(e.seen()) != 60 || strings.Contains(server.Output(), "holding") {
		t.Errorf("60 records took %d requests", len(e.seen()))
	}
}

func TestUnstickSetsAsideTheOneRecordThatTheEndpointFailsOn(t *testing.T) {
	inEachWay(t, ways, func(t *testing.T, options string) {
		const bad = "000137"
		e := startEndpoint(t, nil)
		e.answer(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(bad)) {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			e.store(w, r)
		})
		server := serve(t, "--sink", e.URL+"#batch-records=50&"+options)
		records := strings.Fields(push(t, server, 0, 400))
		awaitStatus(t, server, "run `penstock sink unstick http`")
		if output, err := server.Run("", "sink", "unstick", "http"); err != nil || !strings.Contains(output, "1 dead letter set aside") {
			t.Fatalf("got %v: %s", err, output)
		}
		wantDeadLetters(t, server, 1)
		e.wantStored(t, slices.DeleteFunc(records, func(record string) bool { return record == bad }))
		if letters, err := server.Run("", "dead-letters", "export", "--format", "lines"); err != nil || letters != bad+"\n" {
			t.Errorf("the dead letters are %q, %v", letters, err)
		}
	})
}

func TestUnstickStopsAfterOneLetterInAnOutage(t *testing.T) {
	inEachWay(t, ways[:3], func(t *testing.T, options string) {
		e := startEndpoint(t, nil)
		server := serve(t, "--sink", e.URL+"#batch-records=50&"+options)
		before := push(t, server, 0, 10) // so that several writes fail together
		server.AwaitDelivery()
		e.answer(answerAll(http.StatusInternalServerError))
		_, after, _ := strings.Cut(push(t, server, 10, 200), "\n")
		awaitStatus(t, server, "sink unstick")
		output, err := server.Run("", "sink", "unstick", "http")
		if err == nil || !strings.Contains(output, "0 records delivered, 1 dead letter set aside") || !strings.Contains(output, "on an outage") {
			t.Fatalf("got %v: %s", err, output)
		}
		e.answer(nil)
		wantDeadLetters(t, server, 1)
		e.wantStored(t, strings.Fields(before+after))
	})
}

func TestAnEndpointThatRefusesEverythingIsShown(t *testing.T) {
	t.Parallel()
	e := startEndpoint(t, nil)
	e.answer(answerAll(http.StatusBadRequest))
	server := serve(t, "--sink", e.URL)
	push(t, server, 0, 120)
	awaitStatus(t, server, "http rejects every record")
}

func TestWithNoRejectStatusARefusalOfEverythingCostsNoRecord(t *testing.T) {
	inEachWay(t, ways, func(t *testing.T, options string) {
		e := startEndpoint(t, nil)
		e.answer(answerAll(http.StatusBadRequest))
		server := serve(t, "--sink", e.URL+"#reject-status=none&"+options)
		records := strings.Fields(push(t, server, 0, 120))
		awaitStatus(t, server, "answered 400 Bad Request")
		e.answer(nil)
		wantDeadLetters(t, server, 0)
		e.wantStored(t, records)
	})
}

// hangUp sends a reply, if any, and closes the connection with the body unread.
func hangUp(w http.ResponseWriter, reply string) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	_, _ = io.WriteString(conn, reply)
	_ = conn.Close()
}

// The records are large, so that the sink is still sending when the endpoint closes.
func TestA413FromAnEndpointThatHangsUpHalvesTheBatch(t *testing.T) {
	t.Parallel()
	e := startEndpoint(t, nil)
	var refused atomic.Int32
	e.answer(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > 1<<20 {
			refused.Add(1)
			hangUp(w, "HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			return
		}
		e.store(w, r)
	})
	server := serve(t, "--sink", e.URL+"#linger=1h&batch-records=32")
	records := pushWide(t, server, 64, 100_000)
	wantDeadLetters(t, server, 0)
	e.wantStored(t, records)
	if refused.Load() == 0 || strings.Contains(server.Output(), "holding") {
		t.Errorf("%d requests were refused; want some, and no hold", refused.Load())
	}
}

func TestABrokenConnectionBlamesNoRecord(t *testing.T) {
	e := startEndpoint(t, nil)
	e.answer(func(w http.ResponseWriter, _ *http.Request) { hangUp(w, "") })
	for _, options := range []string{"format=ndjson", "format=record"} {
		wantHold(t, open(t, e.URL+"#"+options).Write(t.Context(), sinktest.Batch(strings.Repeat("x", 16<<20))), "POST to")
	}
}

func TestEachRecordIsStoredOrSetAsideOnceThroughKills(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"format=ndjson&in-flight=8", "format=record&in-flight=16"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			e := startEndpoint(t, nil)
			e.answer(func(w http.ResponseWriter, r *http.Request) {
				e.store(w, r)
				time.Sleep(rand.N(2 * time.Millisecond)) // so that replies overtake each other, and kills lose some
			})
			ledger := killloop.RunWithBadRecords(t, e.URL+"#"+options, func(n int) string { return fmt.Sprint(poison, n) })
			stored, _ := e.read()
			ledger.ExactlyOnce(t, stored)
		})
	}
}
