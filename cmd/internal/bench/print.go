package bench

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/stages/trace"
)

func (s Setup) print(out io.Writer) {
	fmt.Fprintf(out, "A temporary folder in %s, on %s with %s, which the producers share.\nRecords: %s.\n",
		render.Line(s.Dir), s.Platform, render.Plural(s.Processors, "processor"), render.Line(s.Corpus))
	if s.MemoryBacked {
		fmt.Fprintln(out, "That folder is memory-backed, so a sync there stores nothing. Name one on a real disk with --dir.")
	}
}

// Print writes the report for people.
func (t Tiers) Print(out io.Writer) {
	t.print(out)
	fmt.Fprintf(out, "\nThe disk alone writes and syncs one record of %s B in %s (p99 %s), measured between the rounds.\n",
		render.Count(t.RecordBytes), seconds(t.Disk.P50), seconds(t.Disk.P99))
	fmt.Fprintln(out, "p50/disk is an ack's time in such syncs, and rate/disk the records acked in the time of one.")
	fmt.Fprintln(out, "At a fixed rate, an ack is timed from when its push was due.")
	for _, section := range []struct {
		title   string
		results []Result
	}{{"Latency by tier", t.Latency}, {"More producers", t.Ramp}, {"Batches and pipelining", t.Batching}} {
		fmt.Fprintf(out, "\n%s\n", section.title)
		table := render.Table{{"tier", "load", "records/s", "rate/disk", "per fsync", "p50", "p90", "p99", "p99.9", "p50/disk"}}
		for _, r := range section.results {
			table.Row(r.Tier, r.describe(), whole(r.RecordsPerSecond), times(r.RateToDisk), fmt.Sprintf("%.1f", r.RecordsPerSync),
				seconds(r.Ack.P50), seconds(r.Ack.P90), seconds(r.Ack.P99), seconds(r.Ack.P999), times(r.P50ToDisk))
		}
		table.Print(out)
	}
	for _, r := range t.explained() {
		fmt.Fprintf(out, "\nBy stage, with %s\n", r.describe())
		render.Breakdown(out, trace.Report{Tiers: r.Stages, Bottleneck: r.Bottleneck})
	}
}

// explained returns the loads that differ most in where their time goes.
func (t Tiers) explained() (results []Result) {
	for _, r := range t.Latency {
		if r.FixedRate == 0 {
			results = append(results, r)
		}
	}
	return append(results, t.Ramp[len(t.Ramp)-1], t.Batching[len(t.Batching)-1])
}

func (r Result) describe() string {
	text := render.Plural(r.Producers, "producer")
	if r.FixedRate > 0 {
		text += " at " + render.Count(r.FixedRate) + "/s"
	}
	if r.Batch > 1 {
		text += ", batches of " + render.Count(r.Batch)
	}
	if r.InFlight > 1 {
		text += ", " + render.Count(r.InFlight) + " in flight"
	}
	return text
}

// Print writes the report for people.
func (c Compression) Print(out io.Writer) {
	c.print(out)
	where := "this disk"
	if c.Model != nil {
		where = "the slow model"
		fmt.Fprintf(out, "The disk is a model: a sync takes %s, and its bytes go at %d MB/s, or the real disk's time if that is longer.\n",
			seconds(c.Model.Sync), c.Model.BytesPerSecond/1e6)
	}
	fmt.Fprintf(out, "One producer pushes durable batches of %d, one at a time. Times are a batch's, and comparisons the median of %s.\n", c.Batch, render.Plural(c.Rounds, "paired round"))
	for _, sweep := range c.Sweeps {
		sweep.print(out, where)
	}
	small := c.Sweeps[0]
	fmt.Fprintf(out, "\nWith the sink down, %s holds %s small records a second for about%s\n", render.Size(c.Outage.MaxDisk), render.Count(c.Outage.Rate), small.caveat())
	var table render.Table
	for _, result := range small.Codecs {
		table.Row(result.Codec, roughly(c.Outage.Seconds[result.Codec]))
	}
	table.Print(out)
	fmt.Fprintln(out, "Compaction, which is on by default, brings any codec to about the time of zstd-1 or more.")
}

func (s Sweep) print(out io.Writer, where string) {
	fmt.Fprintf(out, "\n%s records of %s B, on %s%s\n", s.Records, render.Count(s.RecordBytes), where, s.caveat())
	table := render.Table{{"codec", "records/s", "to none", "ratio", "added ack", "read back"}}
	for _, c := range s.Codecs {
		added := seconds(c.AddedAck)
		if c.AddedAck > 0 {
			added = "+" + added
		}
		table.Row(c.Codec, whole(c.RecordsPerSecond), times(c.RateToNone), times(c.Ratio), added, seconds(c.ReadBack))
	}
	table.Print(out)
	fmt.Fprintf(out, "auto picked %s, and reached %.2f of the best of none, s2 and zstd-1.\n", s.AutoPicked, s.AutoToBest)
}

func (s Sweep) caveat() string {
	if s.UpperBound {
		return " (an upper bound: records repeat within a batch)"
	}
	return ""
}

func roughly(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds >= 2*day:
		return fmt.Sprintf("%.1f days", seconds/day)
	case seconds >= 2*hour:
		return fmt.Sprintf("%.1f hours", seconds/hour)
	case seconds >= 2*minute:
		return fmt.Sprintf("%.0f minutes", seconds/minute)
	}
	return render.Plural(int64(seconds), "second")
}

func seconds(s trace.Seconds) string { return render.Duration(time.Duration(s)) }

func whole(value float64) string { return render.Count(int64(math.Round(value))) }

func times(ratio float64) string {
	if ratio >= 100 {
		return whole(ratio) + "×"
	}
	return fmt.Sprintf("%.2f×", ratio)
}
