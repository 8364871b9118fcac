package main_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

func (s *site) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.t.Context(), 90*time.Second) // only ends a hang
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, testbed.Binary(s.t), args...)
	cmd.Env = append(os.Environ(), "PENSTOCK_CONFIG="+os.DevNull, "PENSTOCK_DATA_DIR="+s.dir)
	return cmd
}

// asRoot returns a command that needs root. For any other user it goes through
// the program that SUDO names, and without one the test is skipped.
func asRoot(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out tests that need root")
	}
	if os.Geteuid() != 0 {
		sudo := strings.Fields(os.Getenv("SUDO"))
		if len(sudo) == 0 {
			testbed.Missing(t, args[0]+" needs root; `make test SUDO=sudo` allows it")
		}
		args = append(sudo, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

type result struct {
	t              testing.TB
	args           []string
	code           int
	stdout, stderr string
}

func (s *site) run(args ...string) result {
	var stdout, stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return result{s.t, args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (r result) succeeds(printed ...string) result {
	r.t.Helper()
	return r.expect(0, r.stdout, printed)
}

func (r result) fails(said ...string) result {
	r.t.Helper()
	return r.expect(1, r.stderr, said)
}

func (r result) expect(code int, text string, parts []string) result {
	r.t.Helper()
	if r.code != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
		r.t.Fatalf("%q exited %d, want %d with %q\nstdout: %.3000s\nstderr: %.3000s", r.args, r.code, code, parts, r.stdout, r.stderr)
	}
	return r
}

func decode[Value any](t testing.TB, text string) (value Value) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

// row is a line of the file sink, of cat or of dead-letters export.
type row struct {
	ID      string `json:"id"`
	Time    string `json:"time"`
	Payload string `json:"payload,omitempty"`
	Binary  []byte `json:"payload_base64,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

func rowsOf(t testing.TB, text string) (rows []row) {
	t.Helper()
	for _, line := range linesOf(text) {
		rows = append(rows, decode[row](t, line))
	}
	return rows
}
