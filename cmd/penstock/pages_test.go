package main_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

// pageAddr is where the pages' examples expect HTTP ingest.
const pageAddr = "127.0.0.1:9187"

func page(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
	must(t, err)
	return string(text)
}

// examples returns a page's code blocks in one language.
func examples(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// swap fails if the page no longer has the text, which would leave an example
// pointing elsewhere.
func swap(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("the page no longer has %q", old)
	}
	return strings.ReplaceAll(text, old, replacement)
}

func output(t *testing.T, cmd *exec.Cmd, environ ...string) string {
	t.Helper()
	cmd.Env = append(append(os.Environ(), "no_proxy=127.0.0.1"), environ...)
	printed, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	return string(printed)
}

func TestTheExamplesOfProducingWork(t *testing.T) {
	t.Parallel()
	python, s, dir := testbed.Need(t, "python3"), newHTTPSite(t), t.TempDir()
	server := s.serve()
	testbed.Need(t, "curl")
	text := swap(t, page(t, "producing.md"), pageAddr, s.httpAddr)
	saved(t, dir, "app.log", "INFO up\r\nERROR down\r\n")
	saved(t, dir, "older.log.gz", gzipped(t, "older\n"))
	must(t, os.Symlink(testbed.Binary(t), filepath.Join(dir, "penstock")))
	var printed string
	for _, script := range examples(text, "sh") {
		if strings.HasPrefix(script, "penstock serve") || strings.HasPrefix(script, "go test") {
			continue
		}
		shell := exec.Command("sh", "-ec", script)
		shell.Dir = dir
		printed += output(t, shell, "PATH="+dir+":"+os.Getenv("PATH"), "PENSTOCK_CONFIG="+os.DevNull, "PENSTOCK_DATA_DIR="+s.dir)
	}
	printed += output(t, exec.Command(python, "-c", examples(text, "python")[0]))
	output(t, exec.Command("go", "run", saved(t, dir, "main.go", examples(text, "go")[0]), server.Socket))
	if want := "1 record acked\n3 records acked\n1 record acked\n{\"accepted\":2}\n{\"accepted\":1}\n2 records are on disk\n"; printed != want {
		t.Errorf("printed %q", printed)
	}
	s.wantDelivered(server, `{"order":1}
INFO up
ERROR down
older
ERROR down
INFO up
ERROR down
{"order":2}
{"order": 3}
{"order": 4}
{"order":5}
`)
}

// duringTheOutage prints how many clicks were acked.
const duringTheOutage = `
import os
clicks = 0
def burst():
    return [{"n": clicks + i, "page": os.urandom(100).hex()} for i in range(100)]
while track(burst()):
    clicks += 100
for n in range(2, 51):
    place_order({"id": str(n), "customer": "c", "total": n})
place_order({"id": "50", "customer": "sent twice", "total": 50})
place_order({"id": "bad", "total": "free"})
assert not track(burst()), "the clicks are no longer at their cap"
print(clicks)
`

func TestOrdersAndClicksRideOutAnOutage(t *testing.T) {
	t.Parallel()
	python, database, addr := testbed.Need(t, "python3"), testbed.StartPostgres(t), testbed.FreeAddr(t)
	text := swap(t, page(t, "orders-and-clicks.md"), pageAddr, addr)
	query := func(statement string) string { return database.SQL(t, "postgres", statement) }
	service := func(script string) string {
		return strings.TrimSpace(output(t, exec.Command(python, "-c", examples(text, "python")[0]+script)))
	}
	query(examples(text, "sql")[0])
	settings := swap(t, examples(text, "toml")[0], "postgres://penstock@db.internal/shop", database.URL("postgres"))
	settings = swap(t, settings, `password-env = "DB_PASSWORD"`, "")
	settings = swap(t, settings, `"20GiB"`, `"1MiB"`)
	// Compaction would make room at a time of its choosing.
	flags := []string{"--config", saved(t, t.TempDir(), "penstock.toml", settings), "--segment-size", "64KiB", "--compact-after", "off"}
	server := testbed.Serve(t, testbed.ShortDir(t), flags...)

	service(`place_order({"id": "1", "customer": "c", "total": 1})`)
	server.AwaitDelivery()
	database.Stop()
	clicks := service(duringTheOutage)
	if status, why := server.Get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(why, "stream clicks") {
		t.Errorf("readiness is %d %q", status, why)
	}
	if refused := server.Metric("penstock_http_requests_total", `stream="orders"`, `code="503"`); refused > 0 {
		t.Errorf("%v orders were refused", refused)
	}
	server.Kill()
	database.Start()
	server = testbed.Serve(t, server.DataDir, flags...)
	server.AwaitDelivery()

	if got := query("SELECT count(*), sum(total), count(received), max(customer) FROM orders"); got != "50|1275|50|c" {
		t.Errorf("the orders are %s", got)
	}
	want := fmt.Sprintf("%s|%[1]s|t", clicks)
	if got := query("SELECT count(*), count(DISTINCT click->'n'), count(*) > 1000 FROM clicks"); got != want {
		t.Errorf("the clicks are %s, want %s", got, want)
	}
	if letters, err := server.Run("", "dead-letters", "list", "--sink", "orders"); err != nil || !strings.Contains(letters, `the key "total" is not a number`) {
		t.Errorf("the dead letters are %q, %v", letters, err)
	}
	service("while not track([{'n': -1}]): time.sleep(0.1)")
}

func TestMovingFromWeirNamesRealCommandsAndMetrics(t *testing.T) {
	t.Parallel()
	s, text := newSecureSite(t), page(t, "moving-from-weir.md")
	server := s.serve()
	for _, match := range regexp.MustCompile("`penstock ([a-z][a-z -]*)`").FindAllStringSubmatch(text, -1) {
		if help, err := server.Run("", append(strings.Fields(match[1]), "--help")...); err != nil || !strings.Contains(help, "penstock "+match[1]) {
			t.Errorf("there is no command %q", match[1])
		}
	}
	s.post(request{body: "a", tls: s.ca.ClientConfig(s.ca.Client())}).want(t, 200, "accepted")
	s.pushFrame(nil, "plain text, which is counted as dropped")
	server.AwaitDelivery()
	_, section, _ := strings.Cut(text, "## Metrics")
	testbed.Eventually(t, func() error {
		_, scrape := server.Get("/metrics")
		for _, match := range regexp.MustCompile("`(?:penstock_)?([a-z]+_[a-z_]*[a-z])`").FindAllStringSubmatch(section, -1) {
			if !strings.HasPrefix(match[1], "weir_") && !strings.Contains(scrape, "# TYPE penstock_"+match[1]+" ") {
				return fmt.Errorf("there is no metric penstock_%s", match[1])
			}
		}
		return nil
	})
}
