package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/stages/store/offline"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every record in the buffer, and exit 1 on damage",
		Long: `Check and unpack every block and dead letter, and exit 1 if any is damaged. A
write that a crash tore was never acked as durable, and is not damage. It needs
no server and changes nothing.`,
	}
	stream, asJSON := optionalStreamFlag(cmd, "check only this stream"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		folder, streams, err := a.streams(cmd, stream.String())
		if err != nil {
			return err
		}
		read := newFolderRead(cmd, "verifying")
		verdict, err := folder.Verify(streams, read.advance)
		if err = cmp.Or(err, read.finish()); err != nil {
			return err
		}
		if *asJSON {
			err = render.JSON(cmd.OutOrStdout(), verdict)
		} else {
			printVerdict(cmd.OutOrStdout(), verdict)
		}
		if len(verdict.Damage) == 0 {
			return err
		}
		return fmt.Errorf("found damage in %s; the server delivers all else, and reports each range as it passes", render.Plural(len(verdict.Damage), "place"))
	}
	return cmd
}

func printVerdict(out io.Writer, v offline.Verdict) {
	for _, note := range v.Notes {
		fmt.Fprintln(out, "note:", render.Printable(note.Path+": "+note.Text))
	}
	for _, damage := range v.Damage {
		fmt.Fprintln(out, "damage:", render.Printable(damage.String()))
	}
	fmt.Fprintf(out, "sound: %s in %s, and %s\n",
		render.Plural(v.Records, "record"), render.Plural(v.Segments, "segment"), render.Plural(v.DeadLetters, "dead letter"))
}
