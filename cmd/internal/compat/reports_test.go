package compat

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

// addReport adds the JSON that a command prints. The extra arguments, which
// differ from run to run, are not part of the name.
func (n names) addReport(t *testing.T, command string, extra ...string) {
	t.Helper()
	report, complaint := run(t, nil, append(strings.Fields(command), extra...)...)
	if report == "" {
		t.Errorf("penstock %s printed nothing: %s", command, complaint)
	}
	n.addJSON(t, "penstock "+command, report)
}

func TestReportsThatNeedNoServerAreKept(t *testing.T) {
	t.Parallel()
	seen, dir := names{}, t.TempDir()
	seen.addReport(t, "bench tiers --json", "--dir", dir, "--duration", "100ms")
	seen.addReport(t, "bench compression --json", "--dir", dir, "--duration", "100ms", "--slow-disk")

	weir := filepath.Join(dir, "weir")
	for _, folder := range []string{"shard_00", "dead_letter", "quarantine"} {
		writeFile(t, filepath.Join(weir, folder, "seg_1.wab.sealed"), "damaged")
	}
	settings := writeFile(t, filepath.Join(dir, "weir.toml"), "[server]\nsocket_path = '"+filepath.Join(dir, "s")+"'\nunknown = 1")
	seen.addReport(t, "migrate-weir --json", "--weir-config", settings, "--wab-dir", weir, "--data-dir", testbed.ShortDir(t))
	seen.compareWith(t, "reports.txt")
}
