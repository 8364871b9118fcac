package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/bench"
	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/wiring/config"
)

const (
	// maxBenchDuration bounds the memory of the latencies, which are all kept.
	maxBenchDuration = 5 * time.Minute
	maxBenchRate     = 1_000_000
)

func (a *app) benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure this machine",
		Long: `Measure this machine. Each benchmark runs a server of its own in a temporary
folder, which takes up to about 1 GiB, and touches no running server.`,
	}
	cmd.AddCommand(benchTiersCommand(), a.benchCompressionCommand())
	return cmd
}

func benchTiersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tiers",
		Short: "Measure latency and throughput by tier and by load, against the disk's own speed",
		Long: `Measure the latency of each tier, a ramp from 1 to 96 producers, batches and
pipelining, and where the time goes by stage. Each result is also a ratio to the
disk's own time to write and sync, measured between the rounds.`,
		Example: "  penstock bench tiers --dir /var/lib/penstock",
	}
	makeBenchmark(cmd, 2000, "records a second of the fixed-rate loads", bench.MeasureTiers)
	return cmd
}

func (a *app) benchCompressionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compression",
		Short: "Compare the codecs through the real pipeline",
		Long: `Compare the codecs through the real pipeline, on small, large and random
records, and show how long an outage the disk cap holds under each.`,
		Example: "  penstock bench compression --corpus events.jsonl --dir /var/lib/penstock\n  penstock bench compression --slow-disk",
	}
	config.AddFlags(cmd.Flags(), "max-disk")
	slowDisk := cmd.Flags().Bool("slow-disk", false, "model a disk with a 1.5 ms sync at 100 MB/s")
	makeBenchmark(cmd, 10_000, "records a second that arrive during the outage", func(ctx context.Context, o bench.Options) (bench.Compression, error) {
		settings, err := a.settings(cmd)
		if err != nil {
			return bench.Compression{}, err
		}
		return bench.MeasureCompression(ctx, bench.CompressionOptions{Options: o, SlowDisk: *slowDisk, MaxDisk: settings.MaxDisk})
	})
	return cmd
}

// makeBenchmark gives a command the flags and the course of every benchmark.
func makeBenchmark[Report interface{ Print(io.Writer) }](cmd *cobra.Command, rate int, rateHelp string, measure func(context.Context, bench.Options) (Report, error)) {
	var o bench.Options
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringVar(&o.Dir, "dir", os.TempDir(), "`DIR` on the disk to measure, in which the temporary folder is made")
	flags.DurationVar(&o.Duration, "duration", 20*time.Second, "`DURATION` of all rounds together; the pauses between them come on top")
	flags.IntVar(&o.Rate, "rate", rate, "`N` "+rateHelp)
	corpus := flags.String("corpus", "", "`FILE` whose lines are the records, in place of the built-in ones")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case flags.Changed("data-dir"):
			return errors.New("bench uses no data folder; name a folder on the disk to measure with --dir")
		case o.Dir == "":
			return errors.New("--dir is empty")
		case o.Duration <= 0 || o.Duration > maxBenchDuration:
			return fmt.Errorf("--duration: %s is not above 0 and at most %s", o.Duration, maxBenchDuration)
		case o.Rate < 1 || o.Rate > maxBenchRate:
			return fmt.Errorf("--rate: %d is not from 1 to %s", o.Rate, render.Count(maxBenchRate))
		case !flags.Changed("corpus"):
			o.Corpus = bench.BuiltInCorpus()
		default:
			if o.Corpus, err = bench.ReadCorpus(*corpus); err != nil {
				return fmt.Errorf("--corpus: %w", err)
			}
		}
		// Signals are caught so that the temporary folder is removed.
		ctx, restore := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer restore()
		o.Progress = cmd.ErrOrStderr()
		report, err := measure(ctx, o)
		if ctx.Err() != nil {
			return errors.New("the benchmark was interrupted")
		}
		if err != nil {
			return err
		}
		return printReport(cmd, *asJSON, report, report.Print)
	}
}
