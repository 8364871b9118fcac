package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/inspect"
	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store/offline"
)

// folder finds the data folder of a command that works on its files.
func (a *app) folder(cmd *cobra.Command) (*inspect.Folder, error) {
	settings, err := a.settings(cmd)
	if err != nil {
		return nil, err
	}
	return inspect.Open(disk.OS{}, settings.DataDir)
}

// streams also finds the stream of that name in it, or every stream for "".
func (a *app) streams(cmd *cobra.Command, name string) (folder *inspect.Folder, streams []string, err error) {
	if folder, err = a.folder(cmd); err == nil {
		streams, err = folder.FindStreams(name)
	}
	return folder, streams, err
}

// formatFlag adds --format, and returns how to export to standard output.
func formatFlag(cmd *cobra.Command) func() (*inspect.Exporter, error) {
	format := cmd.Flags().String("format", "json", "the `FORMAT`: json for one object a line, lines for the bare records")
	return func() (*inspect.Exporter, error) {
		return inspect.NewExporter(cmd.OutOrStdout(), *format, render.IsTerminal(cmd.OutOrStdout()))
	}
}

// folderRead shows the progress of a read, and the damage that it meets.
type folderRead struct {
	// label is "" for no bar.
	label   string
	bar     *render.Progress
	damaged int
}

func newFolderRead(cmd *cobra.Command, label string) *folderRead {
	return &folderRead{label: label, bar: render.NoProgress(cmd.ErrOrStderr())}
}

func (r *folderRead) advance(bytes, total int64) {
	if r.label != "" {
		r.bar.Start(r.label, total, render.Bytes)
		r.bar.Add(bytes)
	}
}

func (r *folderRead) warn(damage offline.Damage) {
	r.damaged++
	r.bar.Say("penstock: damage: " + render.Printable(damage.String()))
}

// finish erases the bar, and fails if damage was met.
func (r *folderRead) finish() error {
	r.bar.Close()
	if r.damaged > 0 {
		return fmt.Errorf("damage in %s was passed over; all else was printed", render.Plural(r.damaged, "place"))
	}
	return nil
}
