package bench

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/trace"
	"github.com/penstock-buffer/penstock/wiring/config"
)

func briefOptions(t *testing.T) Options {
	dir := t.TempDir()
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("the benchmark left %v behind (%v)", left, err)
		}
	})
	return Options{Dir: dir, Corpus: BuiltInCorpus(), Duration: 100 * time.Millisecond, Rate: 3000}
}

func TestTiersReportsEveryLoad(t *testing.T) {
	t.Parallel()
	report, err := MeasureTiers(t.Context(), briefOptions(t))
	if err != nil {
		t.Fatal(err)
	}
	all := slices.Concat(report.Latency, report.Ramp, report.Batching)
	if len(all) != 17 || report.Ramp[0].Producers != 1 || report.Ramp[7].Producers != 96 || report.Disk.Samples < 17*tierRounds {
		t.Fatalf("got %d loads, a ramp of %d and %d syncs of the disk alone", len(all), len(report.Ramp), report.Disk.Samples)
	}
	for _, r := range all {
		ack := []trace.Seconds{1, r.Ack.P50, r.Ack.P90, r.Ack.P99, r.Ack.P999}
		if r.Records != r.Ack.Samples*r.Batch || r.Ack.Samples < tierRounds*r.Producers*max(1, r.InFlight) || !slices.IsSorted(ack) ||
			min(r.RecordsPerSecond, r.RateToDisk, r.P50ToDisk, r.RecordsPerSync) <= 0 {
			t.Errorf("%s: %+v", r.describe(), r)
		}
		if !slices.ContainsFunc(r.Stages, func(b trace.Breakdown) bool { return b.Tier == r.Tier }) {
			t.Errorf("%s has no breakdown of its tier: %+v", r.describe(), r.Stages)
		}
	}
	if lone := report.Ramp[0]; lone.RecordsPerSync != 1 {
		t.Errorf("a lone producer had %v records to a sync", lone.RecordsPerSync)
	}
	var text strings.Builder
	report.MemoryBacked = true
	report.Print(&text)
	for _, want := range []string{"memory-backed", "p99.9", "1 producer at 3,000/s", "By stage, with 96 producers", "batches of 1,024, 4 in flight"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestASweepCountsEachCodecsOwnBytes(t *testing.T) {
	t.Parallel()
	o := briefOptions(t)
	s := sweeper{corpus: o.Corpus, rounds: 3, progress: o.newProgress(0)}
	if err := s.run(t.Context(), o.Dir, disk.OS{}); err != nil {
		t.Fatal(err)
	}
	ratios := map[string]float64{}
	for _, c := range s.result("small").Codecs {
		if ratios[c.Codec] = c.Ratio; c.Records != 3*256 || c.ReadBack <= 0 || c.RateToNone <= 0 {
			t.Errorf("got %+v, want one batch a round", c)
		}
	}
	if len(ratios) != 8 || ratios["none"] >= 1 || ratios["s2"] < 2 || ratios["zstd-1"] <= ratios["s2"] || ratios["zstd-1"] > 6 {
		t.Errorf("the ratios are %v", ratios)
	}
}

func TestAnInterruptedBenchmarkRemovesItsFolder(t *testing.T) {
	t.Parallel()
	o := briefOptions(t)
	o.Duration = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := MeasureCompression(ctx, CompressionOptions{Options: o}); err == nil {
		t.Error("an interrupted benchmark gave a report")
	}
}

func TestAnInterruptLetsAStartFinishSoThatItCanBeUndone(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s, err := startServer(ctx, briefOptions(t).Dir, disk.OS{}, config.Default())
	if err != nil {
		t.Fatal(err)
	}
	if err := s.stop(); err != nil {
		t.Error(err)
	}
}

func serve(t testing.TB, settings config.Config) *server {
	s, err := startServer(t.Context(), t.TempDir(), disk.OS{}, settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func connect(t testing.TB, s *server, l load, c Corpus) *driver {
	d, err := s.connect(t.Context(), l, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.close)
	return d
}

func TestAFixedRateSendsEveryPushThatWasDue(t *testing.T) {
	t.Parallel()
	s := serve(t, config.Default())
	got, err := connect(t, s, load{wire.Durable, 2, 0, 1, 4000}, BuiltInCorpus()).run(t.Context(), 125*time.Millisecond)
	if written := s.Write.Snapshot().Records; err != nil || got.records != 1000 || written != 1000 {
		t.Errorf("counted %d records and wrote %d, want 1000 (%v)", got.records, written, err)
	}
}

func TestARefusalEndsTheBenchmark(t *testing.T) {
	t.Parallel()
	settings := config.Default()
	settings.MaxDisk = 8 << 20
	_, err := connect(t, serve(t, settings), sweepLoad, randomCorpus()).run(t.Context(), time.Minute)
	if err == nil || !strings.Contains(err.Error(), "the server refused a push") {
		t.Errorf("got %v", err)
	}
}

func TestFramesOfHugeRecordsStayWithinTheProtocol(t *testing.T) {
	huge := bytes.Repeat([]byte("x"), 3<<20)
	frames := framesOf(Corpus{records: [][]byte{huge, huge, huge}}, sweepLoad)
	if len(frames) != 2 || frames[0].records != 2 || frames[1].records != 2 {
		t.Errorf("got %d frames, the first of %d records", len(frames), frames[0].records)
	}
}

func TestTheBuiltInCorpusIsVaried(t *testing.T) {
	c, seen := BuiltInCorpus(), map[string]bool{}
	for _, record := range c.records {
		seen[string(record)] = true
	}
	if len(seen) != len(c.records) || c.meanSize() != 150 || c.joined().meanSize() != 4096 {
		t.Errorf("%d of %d records differ; their mean size is %d, and %d once joined", len(seen), len(c.records), c.meanSize(), c.joined().meanSize())
	}
}

func TestTheSlowDiskChargesForBytesWhenTheyAreSynced(t *testing.T) {
	start, dir := time.Now(), t.TempDir()
	var waits []time.Duration
	d := &slowDisk{FS: disk.OS{}, now: func() time.Time { return start }, await: func(done time.Time) { waits = append(waits, done.Sub(start)) }}
	write := func(name string, bytes int64) disk.File {
		file, err := d.Open(dir+"/"+name, disk.Create)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		if err := disk.WriteZeros(file, 0, bytes); err != nil {
			t.Fatal(err)
		}
		return file
	}
	first, second := write("first", 100_000), write("second", 200_000)
	err := errors.Join(first.Sync(), second.Sync()) // at the same moment, so the second queues
	start = start.Add(time.Second)
	err = errors.Join(err, first.Sync(), d.SyncDir(dir))
	want := []time.Duration{2500 * time.Microsecond, 4500 * time.Microsecond, 1500 * time.Microsecond, 1500 * time.Microsecond}
	if err != nil || !slices.Equal(waits, want) {
		t.Errorf("got %v, want %v (%v)", waits, want, err)
	}
}

func TestPercentilesAndOutages(t *testing.T) {
	var times []time.Duration
	for i := range 1000 {
		times = append(times, time.Duration(1000-i))
	}
	if got, want := percentilesOf(times), (Percentiles{1000, 500, 900, 990, 999}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	outage := outageOf(Sweep{RecordBytes: 100, Codecs: []CodecResult{{Codec: "s2", Ratio: 4}}}, 1e9, 1000)
	if got := roughly(outage.Seconds["s2"]); got != "10.0 hours" {
		t.Errorf("900 MB holds 25 kB a second for %s", got)
	}
}
