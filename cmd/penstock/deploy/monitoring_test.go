// Package deploy holds what it takes to run Penstock as a service. Its only Go
// code is the tests of those files.
package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command(testbed.Need(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func scrape(t *testing.T) string {
	server := testbed.Serve(t, testbed.ShortDir(t), "--sink", "discard:", "--max-disk", "1MiB")
	// A tier's histograms appear with its first batch.
	for _, tier := range []string{"buffered", "durable"} {
		if output, err := server.Run("a record\n", "push", "--durability", tier); err != nil {
			t.Fatal(output)
		}
	}
	server.AwaitDelivery()
	_, metrics := server.Get("/metrics")
	return metrics
}

type rule struct{ Alert, Expr string }

func alerts(t *testing.T) []rule {
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal(read(t, "alerts.yml"), &file); err != nil || len(file.Groups) != 1 || len(file.Groups[0].Rules) == 0 {
		t.Fatalf("got %+v and %v", file, err)
	}
	return file.Groups[0].Rules
}

func dashboardQueries(t *testing.T) (ofPanels, ofVariables []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	if err := json.Unmarshal(read(t, "dashboard.json"), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("got %+v and %v", dashboard, err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			ofPanels = append(ofPanels, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			selector, _, _ := strings.Cut(variable.Query, ",")
			ofVariables = append(ofVariables, selector)
		}
	}
	return ofPanels, ofVariables
}

var (
	groupingsAndRanges = regexp.MustCompile(`\b(by|without|on|ignoring) \([^)]*\)|\[\w+\]`)
	nameInQuery        = regexp.MustCompile(`\b([a-zA-Z_]\w*)(\s*\(|\{[^}]*\})?`)
	matcherInQuery     = regexp.MustCompile(`(\w+)(?:=~|!=|=)"([^"]*)"`)
)

// missingFrom returns the metrics, labels and label values that a query names
// and a scrape lacks.
func missingFrom(metrics, query string) (missing []string) {
	for _, found := range nameInQuery.FindAllStringSubmatch(groupingsAndRanges.ReplaceAllString(query, ""), -1) {
		name, rest := found[1], found[2]
		if strings.HasSuffix(rest, "(") || slices.Contains([]string{"and", "or", "unless", "up"}, name) {
			continue
		}
		series := strings.Join(regexp.MustCompile(`(?m)^`+name+`[{ ].*$`).FindAllString(metrics, -1), "\n")
		if series == "" {
			missing = append(missing, name)
			continue
		}
		for _, matcher := range matcherInQuery.FindAllStringSubmatch(rest, -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				pair := matcher[1] + `="` + value + `"`
				if strings.HasPrefix(value, "$") {
					pair = matcher[1] + "="
				}
				// Prometheus adds the instance.
				if matcher[1] != "instance" && !strings.Contains(series, pair) {
					missing = append(missing, name+"{"+pair+"}")
				}
			}
		}
	}
	return missing
}

func TestRulesAndPanelsNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	metrics := scrape(t)
	ofPanels, ofVariables := dashboardQueries(t)
	queries := slices.Concat(ofPanels, ofVariables)
	for _, alert := range alerts(t) {
		queries = append(queries, alert.Expr)
	}
	for _, query := range queries {
		if missing := missingFrom(metrics, query); missing != nil {
			t.Errorf("there is no %s, in %s", missing, query)
		}
	}
	const mistaken = `sum by (sink) (rate(penstok_queue_depth[5m])) and penstock_drain_state{state="holding|stuck",shard="$x"}`
	if got, want := missingFrom(metrics, mistaken), `[penstok_queue_depth penstock_drain_state{state="stuck"} penstock_drain_state{shard=}]`; fmt.Sprint(got) != want {
		t.Errorf("of a mistaken query, it finds %s missing", got)
	}
}

func TestPromtoolAcceptsTheMetricsRulesAndPanels(t *testing.T) {
	t.Parallel()
	promtool(t, scrape(t), "check", "metrics")
	promtool(t, "", "check", "rules", "alerts.yml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")

	asRules := "groups:\n- name: panels\n  rules:\n"
	ofPanels, _ := dashboardQueries(t)
	for i, query := range ofPanels {
		asRules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	path := filepath.Join(t.TempDir(), "panels.yml")
	if err := os.WriteFile(path, []byte(asRules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", path)
}

func TestEachAlertHasARunbookEntryAndATest(t *testing.T) {
	runbook, tests := string(read(t, "../../../docs/monitoring.md")), string(read(t, "testdata/alerts_test.yml"))
	for _, alert := range alerts(t) {
		if !strings.Contains(runbook, "\n### "+alert.Alert+"\n") || !strings.Contains(tests, `"`+alert.Alert+`"`) {
			t.Errorf("%s lacks one", alert.Alert)
		}
	}
}
