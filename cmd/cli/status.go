package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/codecs/setting"
	"github.com/penstock-buffer/penstock/wiring/admin"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show readiness, disk use, compression and each sink's backlog",
		Long: `Show readiness, disk use, compression and each sink's backlog. It exits 0
whenever the server answers; 'penstock health' fails when it is not ready.`,
	}
	stream, asJSON := optionalStreamFlag(cmd, "show only this stream"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := a.settings(cmd)
		if err != nil {
			return err
		}
		status, err := getJSON[admin.Status](cmd.Context(), adminClient{settings.DataDir}, "/status")
		if err != nil {
			return err
		}
		if *stream != "" {
			found, err := statusOfStream(status, string(*stream))
			if err != nil {
				return err
			}
			status.Streams = []admin.StreamStatus{found}
		}
		return printReport(cmd, *asJSON, status, func(out io.Writer) { render.Status(out, status) })
	}
	return cmd
}

func statusOfStream(status admin.Status, name string) (admin.StreamStatus, error) {
	var names []string
	for _, stream := range status.Streams {
		if stream.Name == name {
			return stream, nil
		}
		names = append(names, stream.Name)
	}
	return admin.StreamStatus{}, fmt.Errorf("there is no stream %q; the nearest is %q", name, setting.Nearest(name, names))
}
