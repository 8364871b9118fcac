package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/stages/store/offline"
)

type segmentsReport struct {
	Segments []offline.Segment `json:"segments"`
}

func (a *app) segmentsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "segments",
		Short: "List the buffer's segments, and what waits in each",
		Long: `List the buffer's segments, and how many records in each wait for each sink.
It needs no server and changes nothing.`,
	}
	stream, asJSON := optionalStreamFlag(cmd, "list only this stream"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		folder, streams, err := a.streams(cmd, stream.String())
		if err != nil {
			return err
		}
		segments, err := folder.Segments(streams)
		if err != nil {
			return err
		}
		return printReport(cmd, *asJSON, segmentsReport{segments}, func(out io.Writer) { printSegments(out, segments) })
	}
	return cmd
}

func printSegments(out io.Writer, segments []offline.Segment) {
	if len(segments) == 0 {
		fmt.Fprintln(out, "the buffer holds no segments")
		return
	}
	table := render.Table{{"STREAM", "SHARD", "SEGMENT", "STATE", "RECORDS", "SIZE", "RECEIVED", "FIRST ID", "WAITING"}}
	var records uint64
	var bytes int64
	for _, s := range segments {
		received, first := "-", "-"
		if !s.Time.IsZero() {
			received = s.Time.Format(time.RFC3339)
		}
		if s.Records > 0 {
			first = s.FirstID
		}
		var waiting []string
		for _, sink := range slices.Sorted(maps.Keys(s.Waiting)) {
			waiting = append(waiting, sink+"="+render.Count(s.Waiting[sink]))
		}
		table.Row(s.Stream, strconv.Itoa(s.Shard), strconv.FormatUint(s.Number, 10), s.State,
			render.Count(s.Records), render.Size(s.Bytes), received, first, strings.Join(waiting, " "))
		records, bytes = records+s.Records, bytes+s.Bytes
	}
	table.Print(out)
	fmt.Fprintf(out, "%s, %s, %s\n", render.Plural(len(segments), "segment"), render.Plural(records, "record"), render.Size(bytes))
}
