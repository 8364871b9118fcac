package migrate

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-buffer/penstock/platform/testbed"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin"
	"github.com/penstock-buffer/penstock/wiring/config"
)

func convert(weirTOML string, environ ...string) (Conversion, error) {
	weir, err := ReadWeirConfig([]byte(weirTOML), environ)
	if err != nil {
		return Conversion{}, err
	}
	return Convert(weir, "/var/lib/penstock")
}

// load reads a conversion as the server would, and opens nothing.
func load(t *testing.T, converted Conversion) config.Config {
	t.Helper()
	dir := files{"penstock.toml": []byte(converted.TOML)}.writeTo(t, t.TempDir())
	settings, _, err := config.Load(new(pflag.FlagSet), []string{"PENSTOCK_CONFIG=" + dir + "/penstock.toml"})
	must(t, err)
	must(t, settings.Validate())
	for _, sinkURL := range settings.Sinks {
		spec, err := sinksdk.Parse(sinkURL, builtin.All()...)
		must(t, err)
		_, err = spec.Factory.New(spec.Config)
		must(t, err)
	}
	return settings
}

func (c Conversion) wantWarnings(t *testing.T, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !slices.ContainsFunc(c.Warnings, func(warning string) bool { return strings.Contains(warning, want) }) {
			t.Errorf("no warning has %q: %q", want, c.Warnings)
		}
	}
}

const fullSettings = `[server]
socket_path = "/run/app/weir.sock"
wab_dir = "/var/lib/weir/wab"
shard_count = 2
log_level = "trace"
max_connections = 256
wab_segment_max_bytes = 67_108_864
wab_max_bytes = 5_000_000_000
wab_compression = "zstd"
wab_compression_level = 3
metrics_bind = "::1"
tcp_bind = "0.0.0.0:7100"
tls_cert_path = "/etc/weir/cert.pem"
tls_key_path = "/etc/weir/key.pem"
drain_shutdown_budget_secs = 20
batch_size = 256
livez_checks = ["listener_down"]
[other]
key = 1
`

func TestSettingsConvertHoweverTheFileWasSaved(t *testing.T) {
	crlf := strings.ReplaceAll(fullSettings, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	must(t, err)
	for _, saved := range []string{fullSettings, "\ufeff" + crlf, utf16} {
		converted, err := convert(saved, "WEIR_SHARD_COUNT=4", "WEIR_TLS_CLIENT_CA=/etc/weir/ca.pem", "WEIR_WORKER_COUNT=2", "WEIR_LOG_LEVEL=", "HOME=/")
		must(t, err)
		got := load(t, converted)
		if got.DataDir != "/var/lib/penstock" || got.Socket != "/run/app/weir.sock" || got.Shards != 4 || got.LogLevel != "debug" ||
			got.MaxConnections != 256 || got.SegmentSize != 64<<20 || got.MaxDisk != 5e9 || got.Compression != "zstd-3" ||
			got.MetricsAddr != "[::1]:9185" || got.TLSAddr != "0.0.0.0:7100" || got.TLSCert != "/etc/weir/cert.pem" ||
			got.TLSKey != "/etc/weir/key.pem" || got.TLSClientCA != "/etc/weir/ca.pem" || got.DrainOnStop.Seconds() != 20 || got.Sinks != nil {
			t.Errorf("got %+v", got)
		}
		converted.wantWarnings(t, "discards every record", "batch_size has no equivalent: ", "livez_checks has no equivalent",
			"WEIR_WORKER_COUNT has no equivalent", "other is outside [server]")
		if len(converted.Warnings) != 5 {
			t.Errorf("warned %q", converted.Warnings)
		}
	}
}

func TestEachSinkConvertsWithoutItsSecrets(t *testing.T) {
	for settings, want := range map[string]string{
		`sink_type = "http"; sink_url = "https://logs.example.com/in?a=1"; sink_timeout_secs = 7; sink_max_batch_size = 50`:    "https://logs.example.com/in?a=1#name=http&batch-records=50&format=record&in-flight=8&timeout=7s&token-env=WEIR_SINK_BEARER_TOKEN",
		`sink_type = "http"; sink_url = "http://logs.example.com"; sink_http_batch = "ndjson"`:                                 "http://logs.example.com#name=http&format=ndjson&token-env=WEIR_SINK_BEARER_TOKEN",
		`sink_type = "postgres"; sink_url = "postgresql://app:s3cret@db.example.com/shop"; sink_postgres_id_column = "id"`:     "postgresql://app@db.example.com/shop#name=postgres&column=payload&id-column=id&on-conflict=ignore&password-env=SINK_PASSWORD&table=weir_records",
		`sink_type = "postgres"; sink_url = "postgres://db.example.com/shop?password=s3cret&user=app"`:                         "postgres://db.example.com/shop?user=app#name=postgres&column=payload&on-conflict=ignore&password-env=SINK_PASSWORD&table=weir_records",
		`sink_type = "mysql"; sink_url = "mysql://db.example.com/a"; sink_mysql_insert_mode = "plain"; sink_mysql_table = "t"`: "mysql://db.example.com/a#name=mysql&column=payload&table=t",
		`sink_type = "clickhouse"; sink_url = "https://app:s3cret@ch.example.com"; sink_clickhouse_database = "logs"`:          "clickhouse://app@ch.example.com:443#name=clickhouse&column=payload&password-env=SINK_PASSWORD&table=logs.weir_records&tls=true",
		`sink_type = "s3"; sink_s3_bucket = "lake"; sink_s3_prefix = "raw/"; sink_s3_endpoint = "https://s3.example.com"; sink_s3_force_path_style = true; ` +
			`sink_s3_access_key_id = "s3cret"; sink_s3_secret_access_key = "s3cret"`: "s3://lake/raw#name=s3&access-key-env=WEIR_SINK_S3_ACCESS_KEY_ID&addressing=path&compression=zstd&endpoint=https://s3.example.com&format=lines&region=us-east-1&secret-key-env=WEIR_SINK_S3_SECRET_ACCESS_KEY",
	} {
		converted, err := convert("[server]\n"+strings.ReplaceAll(settings, "; ", "\n"), "WEIR_SINK_BEARER_TOKEN=s3cret")
		must(t, err)
		if got := load(t, converted).Sinks; !slices.Equal(got, []string{want}) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if printed := converted.TOML + strings.Join(converted.Warnings, "\n"); strings.Contains(printed, "s3cret") {
			t.Errorf("a secret shows in %s", printed)
		}
	}
}

func TestConcurrencyBecomesInFlightWhereWeirUsesIt(t *testing.T) {
	for _, c := range []struct {
		concurrency, batch string
		inFlight           int
		warning            string
	}{
		{"", "none", 8, ""}, {"1", "none", 1, ""}, {"64", "none", 64, ""},
		{"1024", "none", 64, "is 1024, and in-flight stops at 64"},
		{"16", "ndjson", 1, "weir uses it only for one POST a record"},
	} {
		converted, err := convert("[server]\nsink_type = 'http'\nsink_url = 'http://localhost'\nwab_max_bytes = 8000000",
			"WEIR_SINK_HTTP_CONCURRENCY="+c.concurrency, "WEIR_SINK_HTTP_BATCH="+c.batch)
		must(t, err)
		spec, err := sinksdk.Parse(load(t, converted).Sinks[0], builtin.All()...)
		must(t, err)
		if warned := strings.Join(converted.Warnings, "\n"); spec.InFlight != c.inFlight || !strings.Contains(warned, c.warning) || c.warning == "" && warned != "" {
			t.Errorf("%+v: got in-flight=%d, and the warnings %q", c, spec.InFlight, warned)
		}
	}
}

func TestWhatPenstockCannotDoIsNamed(t *testing.T) {
	converted, err := convert("[server]\nwab_segment_max_bytes = 4294967296\nlog_level = 'weir=debug'")
	must(t, err)
	converted.wantWarnings(t, "wab_segment_max_bytes is left out", "has no cap", "log_level has no equivalent")
	if got := load(t, converted); got.SegmentSize != 0 || got.Socket != "/run/weir/weir.sock" {
		t.Errorf("got %+v", got)
	}
	converted, err = convert("", "WEIR_TCP_BIND=0.0.0.0:7100")
	must(t, err)
	converted.wantWarnings(t, "will not start as they are: tls-addr")
}

func TestBadSettingsAreNamedAndNotQuoted(t *testing.T) {
	for settings, want := range map[string]string{
		"[server]\nsink_url = postgres://app:s3cret@db":                       "line 2, column",
		"[server]\nsink_url = 's3cret'\nsink_url = 's3cret'":                  "once under [server]",
		"sink_url = 's3cret'":                                                 `"sink_url" but nothing under [server]`,
		"[server]\nshard_count = 'two'":                                       `shard_count: "two" is not a whole number`,
		"[server]\nsink_type = 'kafka'":                                       `"kafka" is none of noop, http`,
		"[server]\nsink_type = 'postgres'":                                    "sink_url: the sink needs a URL that starts with postgres://",
		"[server]\nsink_type = 'postgres'\nsink_url = 'password=s3cret'":      "needs a URL",
		"[server]\nsink_type = 'mysql'\nsink_url = 'mysql://a:1/s3cret@db/x'": "percent-encoded",
		"[server]\nsink_type = 's3'":                                          "needs a bucket",
	} {
		if _, err := convert(settings); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v, want %q", settings, err, want)
		}
	}
}

func TestThePrintedSettingsStartAServerOnWeirsSocket(t *testing.T) {
	dataDir, socket := testbed.ShortDir(t), testbed.ShortDir(t)+"/weir.sock"
	dir := files{"weir.toml": []byte("[server]\nsocket_path = '" + socket + "'\nwab_max_bytes = 8000000")}.writeTo(t, t.TempDir())
	printed, err := exec.Command(testbed.Binary(t), "migrate-weir", "--weir-config", dir+"/weir.toml", "--wab-dir", backlog(t), "--data-dir", dataDir).Output()
	must(t, err)
	files{"penstock.toml": printed}.writeTo(t, dir)
	server := testbed.Start(t, exec.Command(testbed.Binary(t), "serve", "--config", dir+"/penstock.toml", "--metrics-addr", "off"))
	testbed.Eventually(t, func() error {
		return exec.Command(testbed.Binary(t), "push", "--socket", socket, "--record", "new").Run()
	})
	server.Stop()
	must(t, exec.Command(testbed.Binary(t), "drain", "--config", dir+"/penstock.toml").Run())
	if lines, err := exec.Command("grep", "-c", "", dataDir+"/out/records.jsonl").Output(); err != nil || string(lines) != "291\n" {
		t.Errorf("delivered %q records, %v", lines, err)
	}
}
