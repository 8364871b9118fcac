package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/wiring/config"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server. With no settings it listens on a socket in the data folder, and
delivers to the file out/records.jsonl there.

SIGTERM answers what was read, syncs, delivers for up to --drain-on-stop and
exits 0. SIGHUP reloads certificates, the HTTP token, compression and the log
level.`,
		Example: "  penstock serve\n  penstock serve --sink 'postgres://app@localhost/shop#table=orders&column=payload'",
	}
	config.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// Signals are caught before the start, which may wait for a failing disk.
		ctx, restore := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
		defer restore()
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)

		relaxTimers()
		running, err := a.launch(ctx, cmd)
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		running.notify(daemon.SdNotifyReady)
		a.serveUntilStopped(ctx, cmd, running, hangups)
		restore() // a second signal ends the process at once
		running.log.Info("stopping")
		// systemd then waits as long as the stop may take, whatever --drain-on-stop is.
		running.notify(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, (running.settings.DrainOnStop + diskStopTimeout).Microseconds()))
		return running.stop()
	}
	return cmd
}

// notify tells systemd of a new state, if it started this process.
func (l *launched) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		l.log.Warn("could not notify the service manager", zap.Error(err))
	}
}

func (a *app) serveUntilStopped(ctx context.Context, cmd *cobra.Command, running *launched, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-running.failed:
			return
		case <-hangups:
			if err := a.reload(cmd, running); err != nil {
				running.log.Error("could not reload everything; the old values stay in use", zap.Error(err))
			}
		}
	}
}

func (a *app) reload(cmd *cobra.Command, running *launched) error {
	settings, _, loadErr := config.Load(cmd.Flags(), a.environ)
	if loadErr != nil {
		settings = running.settings // renewed certificates must not wait for a mended file
	}
	running.settings = settings
	err := errors.Join(loadErr, running.level.UnmarshalText([]byte(settings.LogLevel)), running.server.Reload(settings))
	if err == nil {
		running.log.Info("reloaded", zap.String("compression", settings.Compression), zap.String("log-level", settings.LogLevel))
	}
	return err
}
