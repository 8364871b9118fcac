package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

// site is a data folder, the settings of its server, and the endpoint of its
// sink, which is named web.
type site struct {
	t     testing.TB
	dir   string
	web   *receiver
	flags []string
	// httpAddr and out are set by newHTTPSite: where it takes POSTs, and the file
	// that it delivers to in place of web.
	httpAddr, out string
}

// smallSegments hold two or three of the records that series makes.
var smallSegments = []string{"--segment-size", "4KiB", "--compression", "none", "--compact-after", "off"}

func newSite(t testing.TB, m mood, flags ...string) *site {
	// The receiver is made first, so that it outlives every server.
	return &site{t: t, web: newReceiver(t, m), dir: filepath.Join(testbed.ShortDir(t), "data"), flags: flags}
}

// newHTTPSite has HTTP ingest, and a sink that writes one record a line.
func newHTTPSite(t testing.TB, flags ...string) *site {
	s := newSite(t, refusing)
	s.httpAddr, s.out = testbed.FreeAddr(t), filepath.Join(t.TempDir(), "records")
	s.flags = append([]string{"--http-addr", s.httpAddr, "--segment-size", "1MiB", "--sink", "file://" + s.out + "#format=lines"}, flags...)
	return s
}

// delivered returns the output file once the server has no backlog.
func (s *site) delivered(server *testbed.Server) []byte {
	s.t.Helper()
	server.AwaitDelivery()
	return read(s.t, s.out)
}

func (s *site) wantDelivered(server *testbed.Server, want string) {
	s.t.Helper()
	if got := string(s.delivered(server)); got != want {
		s.t.Errorf("delivered %.300q (%d bytes)\nwant %.300q (%d bytes)", got, len(got), want, len(want))
	}
}

// clone copies the folder of a stopped server to a new site.
func (s *site) clone(t testing.TB, m mood) *site {
	t.Helper()
	twin := newSite(t, m, s.flags...)
	must(t, os.CopyFS(twin.dir, os.DirFS(s.dir)))
	return twin
}

func (s *site) sink() string { return s.web.url + "#name=web" }

// settings adds the sink, unless the extra flags name their own.
func (s *site) settings(extra ...string) []string {
	flags := slices.Concat([]string{"--config", os.DevNull}, s.flags, extra)
	if !slices.Contains(flags, "--sink") {
		flags = append(flags, "--sink", s.sink())
	}
	return flags
}

func (s *site) serve(extra ...string) *testbed.Server {
	s.t.Helper()
	return testbed.Serve(s.t, s.dir, s.settings(extra...)...)
}

func (s *site) drain(extra ...string) result {
	return s.run(append([]string{"drain"}, s.settings(extra...)...)...)
}

// refusedStart starts a server that is expected to exit.
func (s *site) refusedStart(flags ...string) result {
	return s.run(append([]string{"serve", "--metrics-addr", "off"}, flags...)...)
}

// series returns distinct records of about 1 KiB.
func series(name string, count int) (records []string) {
	for i := range count {
		records = append(records, fmt.Sprintf("%s-%04d-%s", name, i, strings.Repeat("x", 1100)))
	}
	return records
}

func dial(t testing.TB, socket string, options client.Options) *client.Client {
	t.Helper()
	producer, err := client.Dial(t.Context(), socket, options)
	must(t, err)
	t.Cleanup(func() { _ = producer.Close() })
	return producer
}

// impatient gives up at the first refusal.
var impatient = client.Options{MaxWait: time.Nanosecond}

// push makes a block of each record, on one connection, and returns the IDs.
func push(t testing.TB, socket string, records ...string) (ids []string) {
	t.Helper()
	producer := dial(t, socket, client.Options{MaxWait: time.Minute})
	for _, record := range records {
		receipt, err := producer.PushTracked(t.Context(), []byte(record))
		must(t, err)
		ids = append(ids, receipt.ID)
	}
	must(t, producer.Close())
	return ids
}

// hold leaves records in the buffer of a cleanly stopped server.
func (s *site) hold(records []string, flags ...string) (ids []string) {
	s.t.Helper()
	s.web.set(refusing)
	server := s.serve(flags...)
	ids = push(s.t, server.Socket, records...)
	stop(s.t, server)
	return ids
}

func stop(t testing.TB, server *testbed.Server) {
	t.Helper()
	if code := server.Stop(); code != 0 {
		t.Fatalf("the server exited %d", code)
	}
}

// reload sends SIGHUP, and waits for one more such line in the log.
func reload(t testing.TB, server *testbed.Server, said string) {
	t.Helper()
	before := strings.Count(server.Output(), said)
	server.Signal(syscall.SIGHUP)
	testbed.Eventually(t, func() error {
		if strings.Count(server.Output(), said) == before {
			return fmt.Errorf("the server has not said %s", said)
		}
		return nil
	})
}

func awaitReadiness(t testing.TB, server *testbed.Server) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if status, why := server.Get("/readyz"); status != http.StatusOK {
			return fmt.Errorf("/readyz answers %d %s", status, why)
		}
		return nil
	})
}

func (s *site) awaitSpare() {
	s.t.Helper()
	testbed.Eventually(s.t, func() error {
		if len(s.files("*.spare")) == 0 {
			return fmt.Errorf("no spare among %q", s.files("*"))
		}
		return nil
	})
}

func (s *site) streamDir() string { return filepath.Join(s.dir, "streams", "default") }

// files returns the regular files of the default stream whose names match.
func (s *site) files(pattern string) (paths []string) {
	for path := range fingerprint(s.t, s.streamDir()) {
		if matches, _ := filepath.Match(pattern, filepath.Base(path)); matches {
			paths = append(paths, filepath.Join(s.streamDir(), path))
		}
	}
	return sorted(paths)
}
