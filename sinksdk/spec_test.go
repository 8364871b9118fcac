package sinksdk_test

import (
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/setting"
	"github.com/penstock-buffer/penstock/sinksdk"
)

var factories = []sinksdk.Factory{
	{Scheme: "plain"},
	{Scheme: "odd+scheme"},
	{Scheme: "wide", StableBatches: true, ConcurrentWrites: true},
	{Scheme: "unstable", ConcurrentWrites: true},
	{Scheme: "own", StableBatches: true, ConcurrentWrites: true, Options: []sinksdk.Option{{Name: "in-flight"}}},
	{Scheme: "older", Options: []sinksdk.Option{{Name: "in-flight"}}},
	{
		Scheme:   "db",
		Options:  []sinksdk.Option{{Name: "table", Default: "records"}, {Name: "tag"}, {Name: "password", Secret: true}},
		Defaults: sinksdk.Limits{Records: 50, Linger: time.Second},
	},
}

func parse(t *testing.T, sinkURL string) sinksdk.Spec {
	t.Helper()
	spec, err := sinksdk.Parse(sinkURL, factories...)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestLimitsComeFromOptionsThenFactoryThenDefaults(t *testing.T) {
	for sinkURL, want := range map[string]sinksdk.Limits{
		"plain:": {Records: 10_000, Bytes: 4 << 20, Linger: 25 * time.Millisecond, Timeout: 30 * time.Second},
		"db://h": {Records: 50, Bytes: 4 << 20, Linger: time.Second, Timeout: 30 * time.Second},
		"db://h#batch-records=1&batch-bytes=1 KiB&linger=0s&timeout=2m": {Records: 1, Bytes: 1024, Timeout: 2 * time.Minute},
	} {
		if got := parse(t, sinkURL).Limits; got != want {
			t.Errorf("%s: got %+v; want %+v", sinkURL, got, want)
		}
	}
}

func TestOptionsAreSplitFromTheDestination(t *testing.T) {
	config := parse(t, "DB://u@h/d?table=theirs#name=orders&&stream=shop&tag=a+b%26%23=&tag=#").Config
	want := url.Values{"table": {"records"}, "tag": {"a+b&#=", "#"}}
	if config.URL != "DB://u@h/d?table=theirs" || config.Name != "orders" || config.Stream != "shop" || !reflect.DeepEqual(config.Options, want) {
		t.Errorf("got %+v", config)
	}
	if config := parse(t, "db:#table=").Config; config.Name != "db" || config.Stream != "default" || config.Options.Get("table") != "" || config.Log == nil {
		t.Errorf("got %+v", config)
	}
}

func TestInFlightIsPenstocksUnlessTheFactoryHasItsOwn(t *testing.T) {
	for sinkURL, want := range map[string]struct {
		inFlight int
		own      string
	}{
		"plain:": {1, ""}, "wide:": {1, ""}, "wide:#in-flight=1": {1, ""}, "wide:#in-flight=64": {64, ""},
		"own:#in-flight=500": {1, "500"}, "older:#in-flight=many": {1, "many"},
	} {
		if spec := parse(t, sinkURL); spec.InFlight != want.inFlight || spec.Config.Options.Get("in-flight") != want.own {
			t.Errorf("%s: got %d and the options %v; want %+v", sinkURL, spec.InFlight, spec.Config.Options, want)
		}
	}
}

var mistakes = map[string]string{
	"":                                  "a sink is a URL",
	"/var/log/out":                      "a sink is a URL",
	"dv://u:s3cret@h":                   `the nearest is "db"`,
	"odd+scheme:":                       "add #name=NAME",
	"db:#tabel=t":                       `unknown option "tabel"; the nearest is "table"`,
	"db:#table-file=t":                  "unknown option",
	"db://u:a#s3cret@h":                 "'#' as %23",
	"db://u:a#s3cret=b@h":               "'#' as %23",
	"db:#password=a&s3cret":             "'&' as %26",
	"db:#password=s3cret%":              "password: write '%' as %25",
	"db:#password=s3cret&password-env=": "only one of password and password-env",
	"db:#password-file=":                "password-file: give it once, and not empty",
	"db:#password-env=A&password-env=B": "password-env: give it once",
	"db:#name=a&name=b":                 "name is given twice",
	"db:#name=../up":                    "not a valid name",
	"db:#stream=Upper":                  "not a valid name",
	"db:#batch-records=0":               "batch-records:",
	"db:#batch-bytes=2GiB":              "batch-bytes:",
	"db:#batch-bytes=1,5MB":             "batch-bytes:",
	"db:#linger=-1s":                    "linger:",
	"db:#linger=5":                      "linger:",
	"db:#timeout=0s":                    "timeout:",
	"db:#in-flight=1":                   "in-flight: this kind of sink takes one write at a time",
	"unstable:#in-flight=2":             "one write at a time",
	"wide:#in-flight=0":                 `in-flight: "0" is not a whole number from 1 to 64`,
	"wide:#in-flight=65":                "from 1 to 64",
	"wide:#in-flight=":                  "from 1 to 64",
	"wide:#in-flight=2&in-flight=3":     "in-flight is given twice",
	"wide:#inflight=2":                  `the nearest is "in-flight"`,
}

func TestMistakesAreNamedWithoutTheSecret(t *testing.T) {
	for sinkURL, want := range mistakes {
		_, err := sinksdk.Parse(sinkURL, factories...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v; want %q", sinkURL, err, want)
		}
	}
}

func TestSecretSources(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte("\ufeff from file \r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SINK_SECRET", "from variable")
	for options, want := range map[string]string{
		"": "", "password=given": "given", "password-file=" + path: " from file ", "password-env=SINK_SECRET": "from variable",
	} {
		spec := parse(t, "db:#"+options)
		if got, err := spec.Config.Secret("password"); got != want || err != nil {
			t.Errorf("%s: got %q, %v", options, got, err)
		}
		if got := spec.Redact("<" + want + ">"); want != "" && got != "<xxxxx>" {
			t.Errorf("%s: redacted to %q", options, got)
		}
	}
	for options, want := range map[string]string{"password-file=" + path + ".gone": "password-file: open", "password-env=SINK_UNSET": "SINK_UNSET is not set"} {
		if _, err := parse(t, "db:#"+options).Config.Secret("password"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", options, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for sinkURL := range mistakes {
		f.Add(sinkURL)
	}
	f.Add("db://u:p%40@a:1,b:2/d?token=t@x#name=n&stream=s&batch-records=5&batch-bytes=1.5MiB&linger=1s&timeout=1s&password=x")
	f.Fuzz(func(t *testing.T, sinkURL string) {
		spec, err := sinksdk.Parse(sinkURL, factories...)
		if err != nil {
			return
		}
		if limits := spec.Limits; limits.Records < 1 || limits.Bytes < 1 || limits.Bytes > 1<<30 || limits.Linger < 0 || limits.Timeout <= 0 || spec.InFlight < 1 {
			t.Errorf("limits %+v, %d in flight", limits, spec.InFlight)
		}
		config := spec.Config
		if setting.CheckName(config.Name) != nil || setting.CheckName(config.Stream) != nil || !strings.HasPrefix(sinkURL+"#", config.URL+"#") {
			t.Errorf("config %+v", config)
		}
		if shown := spec.String(); strings.ContainsAny(shown, "?#") || !strings.HasPrefix(strings.ToLower(shown), spec.Factory.Scheme+":") {
			t.Errorf("shown as %q", shown)
		}
		// Redact would open whatever file the fuzzer names.
		if secret := config.Options.Get("password"); secret != "" && spec.Redact(secret) != "xxxxx" {
			t.Errorf("the password is redacted to %q", spec.Redact(secret))
		}
	})
}
