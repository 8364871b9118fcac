package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Many fields and some metrics appear only when something is wrong. So this test
// takes a server through dead letters, an outage, a full buffer and damage.
func TestRoutesMetricsAndJSONOfAServerAreKept(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	s.rejectRecords()
	s.fields.addReport(t, "verify --json", "--data-dir", s.DataDir) // it notes the open segment
	s.fillBuffer()
	s.exceedConnectionLimit()

	s.observeRoutes()
	s.observeCommands()
	s.observeAdminCommands()
	s.observeDamage()

	s.routes.compareWith(t, "routes.txt")
	s.metrics.compareWith(t, "metrics.txt")
	s.fields.compareWith(t, "json.txt")
}

func (s *server) observeRoutes() {
	for _, to := range []listener{s.readOnly, s.admin} {
		for _, path := range []string{"/", "/livez", "/status", "/traces", "/traces?stream=default&since=1h&with=recent&with=timeline"} {
			s.call(to, "GET "+path, "")
		}
		_, scrape := s.call(to, "GET /metrics", "")
		s.metrics.addMetrics(scrape)
	}
}

// observeAdminCommands sends every field that the released command line sends.
// The server refuses a field that it does not know.
func (s *server) observeAdminCommands() {
	s.mustCall(s.admin, "POST /compression", `{"codec":"none"}`)
	id, err := json.Marshal([16]byte{1})
	must(s.t, err)
	const command = `{"stream":"default","sink":"web","filter":{"IDs":[%s],"Since":"2000-01-01T00:00:00Z","Until":"2200-01-01T00:00:00Z"}}`
	s.mustCall(s.admin, "POST /dead-letters/drop", fmt.Sprintf(command, id))
	// The sink is down, so the letters stay, and are listed as requeued.
	s.mustCall(s.admin, "POST /dead-letters/requeue", fmt.Sprintf(command, ""))
	s.fields.addReport(s.t, "dead-letters list --json", "--data-dir", s.DataDir)
	// No record is that old, so the backlog stays for the damage that follows.
	s.mustCall(s.admin, "POST /sink/skip", `{"stream":"default","sink":"web","until":"2000-01-01T00:00:00Z"}`)
	s.fields.addReport(s.t, "sink skip --json", "web", "--until", "2000-01-01", "--yes", "--data-dir", s.DataDir)
}

func (s *server) observeCommands() {
	for _, command := range []string{"status --json", "health --json", "trace --json", "segments --json", "cat", "dead-letters export --sink web"} {
		s.fields.addReport(s.t, command, "--data-dir", s.DataDir)
	}
}

func (s *server) observeDamage() {
	s.Kill()
	segments, err := filepath.Glob(filepath.Join(s.DataDir, "streams", "default", "shard-0", "*.wab"))
	must(s.t, err)
	if len(segments) == 0 {
		s.t.Fatal("found no segment to damage")
	}
	path := segments[len(segments)/2]
	content, err := os.ReadFile(path)
	must(s.t, err)
	copy(content[len(content)/2:], strings.Repeat("damage", 10))
	writeFile(s.t, path, string(content))
	s.fields.addReport(s.t, "verify --json", "--data-dir", s.DataDir)
}
