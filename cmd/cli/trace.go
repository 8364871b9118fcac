package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/wiring/admin"
)

const (
	waterfallsShown = 3
	watchGap        = time.Second
	clearScreen     = "\x1b[H\x1b[2J"
)

// tracer asks a server for one stream's traces.
type tracer struct {
	server        adminClient
	stream, since string
}

func (a *app) traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace",
		Short: "Show where the time of an ack goes, stage by stage",
		Long: `Show where the time of an ack goes: each stage's wait and work, each sink's lag,
and the slowest batches. Tracing is always on, and reaches back a day.`,
		Example: "  penstock trace\n  penstock trace --since 12h\n  penstock trace --perfetto trace.json",
	}
	stream, asJSON, flags := streamFlag(cmd), jsonFlag(cmd), cmd.Flags()
	since := flags.String("since", "1m", "how far back to look, as a `DURATION` of up to 24h")
	watch := flags.Bool("watch", false, "refresh every second; with --json, print a line each time")
	perfetto := flags.String("perfetto", "", "write the slowest and the latest batches to a `FILE` of Chrome trace events")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, err := admin.ParseLookBack(*since); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
		settings, err := a.settings(cmd)
		if err != nil {
			return err
		}
		t, ctx, out := tracer{adminClient{settings.DataDir}, string(*stream), *since}, cmd.Context(), cmd.OutOrStdout()
		switch {
		case flags.Changed("perfetto") && (*watch || *asJSON):
			return errors.New("--perfetto writes one file, so leave out --watch and --json")
		case flags.Changed("perfetto"):
			return t.export(ctx, out, *perfetto)
		case *watch:
			return t.watch(ctx, out, *asJSON)
		case *asJSON:
			traces, err := t.get(ctx)
			if err != nil {
				return err
			}
			return render.JSON(out, traces)
		}
		return t.print(ctx, out, waterfallsShown)
	}
	return cmd
}

func (t tracer) get(ctx context.Context, with ...string) (admin.Traces, error) {
	query := url.Values{"stream": {t.stream}, "since": {t.since}, "with": with}
	return getJSON[admin.Traces](ctx, t.server, "/traces?"+query.Encode())
}

func (t tracer) print(ctx context.Context, out io.Writer, waterfalls int) error {
	traces, err := t.get(ctx)
	if err != nil {
		return err
	}
	status, err := getJSON[admin.Status](ctx, t.server, "/status")
	if err != nil {
		return err
	}
	stream, err := statusOfStream(status, t.stream)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "stream %s, the last %s\n\n", traces.Stream, render.Duration(traces.To.Sub(traces.From)))
	render.Breakdown(out, traces.Report)
	render.Lags(out, traces.Sinks)
	render.Holds(out, stream.Sinks)
	render.Waterfalls(out, traces.Slowest[:min(waterfalls, len(traces.Slowest))])
	return nil
}

// watch ends without an error when it is interrupted.
func (t tracer) watch(ctx context.Context, out io.Writer, asJSON bool) error {
	ctx, restore := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restore()
	for ticks := time.Tick(watchGap); ctx.Err() == nil; {
		frame, err := t.frame(ctx, asJSON, render.IsTerminal(out))
		if err == nil {
			_, err = out.Write(frame) // at once, so that the screen does not flicker
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	return nil
}

func (t tracer) frame(ctx context.Context, asJSON, onTerminal bool) ([]byte, error) {
	if asJSON {
		traces, err := t.get(ctx)
		if err != nil {
			return nil, err
		}
		line, err := json.Marshal(traces)
		return append(line, '\n'), err
	}
	frame := bytes.NewBufferString("\n")
	if onTerminal {
		frame = bytes.NewBufferString(clearScreen)
	}
	err := t.print(ctx, frame, 1)
	return frame.Bytes(), err
}

func (t tracer) export(ctx context.Context, out io.Writer, path string) error {
	traces, err := t.get(ctx, "recent")
	if err != nil {
		return err
	}
	if len(traces.Slowest) == 0 {
		return fmt.Errorf("no batch was acked in the last %s, so there is nothing to export; --since looks further back", t.since)
	}
	events, err := render.Perfetto(traces.Slowest, traces.Recent)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, events, 0o666); err != nil {
		return fmt.Errorf("--perfetto: %w", err)
	}
	fmt.Fprintf(out, "Wrote %s, for Perfetto: the slowest %d and the latest %s of the batches.\n", path, len(traces.Slowest), render.Count(len(traces.Recent)))
	return nil
}
