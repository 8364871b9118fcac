package testbed

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Binary returns the path of the real penstock command. `make test` builds it
// once and names it in TESTBED_BINARY; otherwise it is built here.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	must(t, err)
	return path
}

var buildOnce = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("TESTBED_BINARY"); path != "" {
		return path, nil
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	path := filepath.Join(root, "bin", "testbed", "penstock")
	build := exec.Command("go", "build", "-o", path, "./cmd/penstock")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building penstock: %w\n%s", err, output)
	}
	return path, nil
})

// Server is a running `penstock serve`.
type Server struct {
	*Process
	DataDir, Socket, MetricsAddr string
}

// Serve starts the real server on a data folder, and returns once its socket
// accepts. Call it again with the same folder to restart.
func Serve(t testing.TB, dataDir string, flags ...string) *Server {
	t.Helper()
	s := &Server{DataDir: dataDir, Socket: filepath.Join(dataDir, "penstock.sock"), MetricsAddr: FreeAddr(t)}
	args := append([]string{"serve", "--data-dir", dataDir, "--metrics-addr", s.MetricsAddr}, flags...)
	s.Process = Start(t, exec.Command(Binary(t), args...))
	s.AwaitListening("unix", s.Socket)
	return s
}

// Run runs another command against the server's folder, with the given
// standard input, and returns all that it printed.
func (s *Server) Run(stdin string, args ...string) (string, error) {
	cmd := exec.Command(s.cmd.Path, append(args[:len(args):len(args)], "--data-dir", s.DataDir)...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// Get fetches a route of the metrics listener.
func (s *Server) Get(route string) (status int, body string) {
	s.t.Helper()
	reply, err := http.Get("http://" + s.MetricsAddr + route)
	must(s.t, err)
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	must(s.t, err)
	return reply.StatusCode, string(text)
}

// Metric sums the series of a metric that carry all the labels, each written
// as in the scrape: `outcome="committed"`.
func (s *Server) Metric(name string, labels ...string) float64 {
	s.t.Helper()
	_, scrape := s.Get("/metrics")
	sum, found := 0.0, false
	for line := range strings.Lines(scrape) {
		matches := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum, found = sum+value, true
		}
	}
	if !found {
		s.t.Fatalf("no series %s%v", name, labels)
	}
	return sum
}

// AwaitDelivery waits until no sink has a backlog.
func (s *Server) AwaitDelivery() {
	s.t.Helper()
	Eventually(s.t, func() error {
		if backlog := s.Metric("penstock_sink_backlog_records"); backlog > 0 {
			return fmt.Errorf("%.0f records wait", backlog)
		}
		return nil
	})
}
