package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/inspect"
	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/stages/store/offline"
	"github.com/penstock-buffer/penstock/wiring/admin"
)

func (a *app) sinkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "sink", Short: "Steer the delivery to one sink"}
	cmd.AddCommand(a.skipCommand(), a.unstickCommand())
	return cmd
}

func oneSinkName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || !plainWord.MatchString(args[0]) {
		return fmt.Errorf("sink %s takes the name of one sink; see 'penstock sink %[1]s --help'", cmd.Name())
	}
	return nil
}

func (a *app) skipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip NAME",
		Short: "Give up a sink's backlog",
		Long: `Give up the records that wait for a sink, which then goes on with newer ones.
Other sinks and dead letters are not affected. It works whether the server is
running or stopped. Without --yes it only says how many records that is.`,
		Example: "  penstock sink skip postgres --yes\n  penstock sink skip archive --stream clicks --until 2h --yes",
		Args:    oneSinkName,
	}
	stream, asJSON := optionalStreamFlag(cmd, "the stream that the sink is in"), jsonFlag(cmd)
	untilText := cmd.Flags().String("until", "", "only those received before this `TIME`: 2026-03-01T12:00:00Z, 2026-03-01 (UTC), or 90m for that long ago")
	yes := cmd.Flags().Bool("yes", false, "really give them up")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		until, err := parseMoment(*untilText, time.Now())
		switch {
		case err != nil:
			return fmt.Errorf("--until: %w", err)
		case until.IsZero() && cmd.Flags().Changed("until"):
			// An unset shell variable must not widen the skip to the whole backlog.
			return errors.New("--until is empty")
		}
		folder, err := a.folder(cmd)
		if err != nil {
			return err
		}
		sink, err := folder.FindSink(stream.String(), args[0])
		if err != nil {
			return err
		}
		split, err := folder.SplitShards(sink, until)
		if err != nil {
			return err
		}
		for _, shard := range split {
			fmt.Fprintf(cmd.ErrOrStderr(), "penstock: shard %d is left as it is: --until falls inside a batch that the sink may already have stored; give a later time, or none\n", shard)
		}
		if !*yes {
			skips, err := folder.PlanSkip(sink, until)
			return cmp.Or(err, fmt.Errorf("this would give up %s of the sink %q for good; add --yes", render.Plural(offline.CountSkipped(skips), "record"), sink.Name))
		}
		result, err := skip(cmd, folder, sink, until)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return render.JSON(cmd.OutOrStdout(), result)
		}
		fmt.Fprintln(cmd.OutOrStdout(), render.Plural(result.Records, "record"), "given up")
		return nil
	}
	return cmd
}

// skip goes through the server if one is running, which then logs the ranges.
func skip(cmd *cobra.Command, folder *inspect.Folder, sink offline.Sink, until time.Time) (admin.SkipResult, error) {
	result, err := postJSON[admin.SkipResult](cmd.Context(), adminClient{folder.Dir}, admin.RouteSkip, admin.SkipCommand{Stream: sink.Stream, Sink: sink.Name, Until: until})
	if !errors.Is(err, errNoServer) {
		return result, err
	}
	skips, err := folder.Skip(sink, until)
	for _, s := range skips {
		fmt.Fprintf(cmd.ErrOrStderr(), "penstock: shard %d: gave up the records after %s, through %s\n", s.Shard, s.From, s.To)
	}
	return admin.SkipResult{Records: offline.CountSkipped(skips)}, err
}
