package cli

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/cmd/internal/bench"
)

func TestBenchCompressionLabelsTheModelAndRepeatedRecords(t *testing.T) {
	t.Parallel()
	got := invoke(t, "bench", "compression", "--json", "--slow-disk", "--duration", "1ms", "--dir", t.TempDir(), "--max-disk", "1GiB", "--rate", "50",
		"--corpus", savedFile(t, "corpus", strings.Repeat("a short corpus\r\n", 300)))
	var report bench.Compression
	if err := json.Unmarshal([]byte(got.stdout), &report); err != nil {
		t.Fatalf("%v: %+v", err, got)
	}
	if len(report.Sweeps) != 4 || report.Sweeps[0].RecordBytes != len("a short corpus") || report.Outage.MaxDisk != 1<<30 || len(report.Outage.Seconds) != 8 {
		t.Fatalf("got %+v", report)
	}
	for _, codec := range report.Sweeps[2].Codecs {
		if codec.Ratio >= 1 {
			t.Errorf("random records shrank: %+v", codec)
		}
	}
	var text strings.Builder
	report.Print(&text)
	for _, want := range []string{
		"The disk is a model: a sync takes 1.5ms, and its bytes go at 100 MB/s",
		"large records of 4,096 B, on the slow model (an upper bound",
		"random records of 4,096 B, on the slow model\n",
		"repeated records of 14 B, on the slow model (an upper bound",
		"1.0 GiB holds 50 small records a second",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestBenchNamesWhatIsWrongWithItsFlags(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for line, want := range map[string]string{
		"tier":                     `the nearest is "tiers"`,
		"tiers --duration 0s":      "--duration: 0s is not above 0",
		"tiers --duration 1h":      "at most 5m0s",
		"tiers --rate 0":           "--rate: 0 is not from 1 to 1,000,000",
		"tiers --data-dir x":       "with --dir",
		"tiers --dir=":             "--dir is empty",
		"tiers --dir " + absent:    "cannot make a folder in " + absent + ": no such file",
		"tiers --corpus " + absent: "--corpus: cannot read " + absent + ": no such file",
		"compression --corpus " + savedFile(t, "empty", "\n\n"): "has no lines",
		"compression --max-disk lots":                           "max-disk",
	} {
		invoke(t, strings.Fields("bench "+line)...).wantFailure(t, want)
	}
}
