package killloop

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

// AfterLostReply kills the server once the destination behind the front has
// stored a batch whose reply never came. It restarts with another batch size.
func AfterLostReply(t *testing.T, front *testbed.Front, sinkURL string) *Ledger {
	t.Helper()
	var stored atomic.Bool
	restore := front.Tamper(func(_ http.ResponseWriter, r *http.Request, destination http.Handler) {
		reply := httptest.NewRecorder()
		destination.ServeHTTP(reply, r)
		stored.Store(reply.Code == http.StatusOK)
		<-r.Context().Done()
	})
	ledger, dir := &Ledger{}, testbed.ShortDir(t)
	server := testbed.Serve(t, dir, "--sink", sinkURL+"&linger=1h&batch-records=130")
	ledger.fill(t, server, 300)
	await(t, "no batch was stored", stored.Load)
	server.Kill()
	restore()
	drain(t, testbed.Serve(t, dir, "--sink", sinkURL+"&linger=0s&batch-records=47"))
	return ledger
}

// UnderSizeLimit delivers through a front that answers 413 to bodies over the
// limit, and loses the reply to every third write that fits.
func UnderSizeLimit(t *testing.T, front *testbed.Front, sinkURL string, limit int64) *Ledger {
	t.Helper()
	var refused, passed atomic.Int64
	defer front.Tamper(func(w http.ResponseWriter, r *http.Request, destination http.Handler) {
		switch {
		case r.ContentLength > limit:
			refused.Add(1)
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case passed.Add(1)%3 == 0:
			testbed.LoseReply(w, r, destination)
		default:
			destination.ServeHTTP(w, r)
		}
	})()
	ledger := &Ledger{}
	server := testbed.Serve(t, testbed.ShortDir(t), "--sink", sinkURL+"&linger=0s")
	ledger.fill(t, server, 1000)
	drain(t, server)
	if refused.Load() == 0 || passed.Load() < 3 {
		t.Errorf("%d writes were over the limit and %d within it, which tests too little", refused.Load(), passed.Load())
	}
	return ledger
}

// WhileFrozen kills the server while its destination takes writes and drops
// them unanswered. Dropped reports whether it has done so yet.
func WhileFrozen(t *testing.T, sinkURL string, freeze func() (thaw func()), dropped func() bool) *Ledger {
	t.Helper()
	ledger, dir := &Ledger{}, testbed.ShortDir(t)
	server := testbed.Serve(t, dir, "--sink", sinkURL)
	ledger.fill(t, server, 200)
	await(t, "too little was delivered", func() bool { return committed(server) >= 200 })
	thaw := freeze()
	ledger.fill(t, server, 200)
	await(t, "nothing was sent to the frozen destination", dropped)
	if count := committed(server); count != 200 {
		t.Errorf("%d records count as committed; the destination confirmed 200", count)
	}
	server.Kill()
	thaw()
	drain(t, testbed.Serve(t, dir, "--sink", sinkURL))
	return ledger
}

// UntilMended checks that the server holds its records and logs the cause,
// and then calls mend.
func UntilMended(t *testing.T, sinkURL, cause string, mend func()) *Ledger {
	t.Helper()
	ledger := &Ledger{}
	server := testbed.Serve(t, testbed.ShortDir(t), "--sink", sinkURL+"&linger=0s")
	ledger.fill(t, server, 50)
	await(t, "the log does not say "+cause, func() bool { return strings.Contains(server.Output(), cause) })
	mend()
	drain(t, server)
	return ledger
}

// fill pushes that many records, and returns once all are acked.
func (l *Ledger) fill(t *testing.T, server *testbed.Server, count int) {
	t.Helper()
	_ = l.connect(t, server, count).Close()
}

func await(t *testing.T, complaint string, done func() bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !done() {
			return errors.New(complaint)
		}
		return nil
	})
}
