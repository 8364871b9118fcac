package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/wiring/admin"
)

type healthReport struct {
	Healthy bool   `json:"healthy"`
	Reason  string `json:"reason,omitempty"`
}

func (a *app) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit 0 if the stream takes pushes, and 1 with the reason if not",
		Long: `Exit 0 if the stream takes pushes, and 1 with the reason if not. A sink that is
down does not count. Over TLS, or without access to the data folder, it checks
only that the server answers.`,
	}
	where, asJSON := addEndpointFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		unhealthy := a.checkHealth(cmd, where)
		report := healthReport{Healthy: unhealthy == nil}
		if unhealthy != nil {
			report.Reason = unhealthy.Error()
		}
		if *asJSON {
			if err := render.JSON(cmd.OutOrStdout(), report); err != nil {
				return err
			}
		} else if report.Healthy {
			fmt.Fprintln(cmd.OutOrStdout(), "ok")
		}
		return unhealthy
	}
	return cmd
}

func (a *app) checkHealth(cmd *cobra.Command, where *endpointFlags) error {
	target, err := a.endpoint(cmd, where)
	if err != nil {
		return err
	}
	producer, err := target.connect(cmd.Context(), client.Options{})
	if err != nil {
		return err
	}
	if err := producer.Close(); err != nil || target.tls != nil {
		return err
	}
	return checkReadiness(cmd, target.server, target.address, string(*where.stream))
}

// checkReadiness asks through the data folder, since the wire protocol's health
// check says only that the pipeline answers. A producer may have no way in there.
func checkReadiness(cmd *cobra.Command, server adminClient, socket, name string) error {
	status, err := getJSON[admin.Status](cmd.Context(), server, "/status")
	for _, stream := range status.Streams {
		if isSameFile(stream.Socket, socket) || stream.Name == name && !cmd.Flags().Changed("socket") {
			if !stream.Ready {
				return fmt.Errorf("the stream %s is not ready: %s", stream.Name, stream.Reason)
			}
			return nil
		}
	}
	why := "the data folder " + server.dataDir + " belongs to another server"
	if errors.Is(err, errNoServer) {
		why = "--data-dir does not name its folder"
	} else if err != nil {
		why = err.Error()
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "penstock: warning: the server answers, but whether it takes pushes is unknown:", why)
	return nil
}

func isSameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(first, second)
}
