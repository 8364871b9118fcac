// Package compat checks that the binary still has every name that its last
// release had. Each test lists the names that it can observe from outside, one a
// line, and a line of the baseline in testdata that it cannot observe is gone.
package compat

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

var refresh = flag.Bool("refresh", false, "save the observed names as the baseline, unless one of the old names is gone")

// names is a set of baseline lines.
type names map[string]bool

func (n names) add(words ...string) { n[strings.Join(words, " ")] = true }

func (n names) missing(baseline string) (gone []string) {
	for line := range strings.Lines(baseline) {
		if name := strings.TrimSpace(line); !n[name] {
			gone = append(gone, name)
		}
	}
	return gone
}

func (n names) compareWith(t *testing.T, file string) {
	t.Helper()
	path := filepath.Join("testdata", file)
	baseline, err := os.ReadFile(path)
	if !*refresh || !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	if gone := n.missing(string(baseline)); gone != nil {
		t.Errorf("released, and now gone (%s):\n%s", path, strings.Join(gone, "\n"))
	}
	if *refresh && !t.Failed() {
		must(t, os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(n)), "\n")+"\n"), 0o644))
	}
}

// run ignores the exit code, since many reports come with a failure.
func run(t *testing.T, variables []string, args ...string) (stdout, stderr string) {
	t.Helper()
	binary := testbed.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	var out, complaints strings.Builder
	// Neither the developer's variables nor the machine's settings file may count.
	cmd.Env = append([]string{"PENSTOCK_CONFIG=" + os.DevNull}, variables...)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("penstock %v: %v", args, err)
	}
	return out.String(), complaints.String()
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
