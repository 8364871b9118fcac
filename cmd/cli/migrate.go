package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/inspect"
	"github.com/penstock-buffer/penstock/cmd/internal/migrate"
	"github.com/penstock-buffer/penstock/cmd/internal/render"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/wiring/config"
)

type migrateFlags struct {
	weirConfig, wabDir string
	stream             *streamName
	json               *bool
}

// migration is what migrate-weir prints.
type migration struct {
	Settings *migrate.Conversion `json:"settings,omitempty"`
	Records  *migrate.Report     `json:"records,omitempty"`
}

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate-weir",
		Short: "Convert weir's settings, and import its undelivered records",
		Long: `With --weir-config, print the TOML that matches a weir.toml and any WEIR_*
variables, and name each setting that has no equivalent.

With --wab-dir, import the records that weir has not delivered. Both servers must
be stopped. weir's folder is only read, and no record is imported twice, so an
import that was cut short can simply be run again. Damage is reported, the
records around it are imported, and the exit code is 1.`,
		Example: `  penstock migrate-weir --weir-config /etc/weir/weir.toml --data-dir /var/lib/penstock > penstock.toml
  penstock migrate-weir --wab-dir /var/lib/weir/wab --config penstock.toml`,
	}
	f := &migrateFlags{stream: streamFlag(cmd), json: jsonFlag(cmd)}
	cmd.Flags().StringVar(&f.weirConfig, "weir-config", "", "weir's TOML `FILE`, to convert")
	cmd.Flags().StringVar(&f.wabDir, "wab-dir", "", "weir's buffer `DIR`, to import")
	config.AddFlags(cmd.Flags(), "max-disk")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.migrateWeir(cmd, f) }
	return cmd
}

func (a *app) migrateWeir(cmd *cobra.Command, f *migrateFlags) error {
	weir, err := a.readWeirConfig(f.weirConfig)
	if err != nil {
		return err
	}
	if f.weirConfig == "" && f.wabDir == "" && weir.IsEmpty() {
		return errors.New("give --weir-config to convert weir's settings, or --wab-dir to import its records")
	}
	settings, err := a.settings(cmd)
	if err != nil {
		return err
	}
	var done migration
	if f.weirConfig != "" || f.wabDir == "" {
		dataDir, _ := filepath.Abs(settings.DataDir)
		converted, err := migrate.Convert(weir, dataDir)
		if err != nil {
			return err
		}
		done.Settings = &converted
	}
	if f.wabDir != "" {
		report, err := importWeir(cmd, migrate.Import{WabDir: f.wabDir, WeirSocket: weir.Socket(), FS: disk.OS{}, Settings: settings}, string(*f.stream))
		if err != nil && report.Imported > 0 {
			return fmt.Errorf("%w; %s imported before that", err, recordsWere(report.Imported))
		} else if err != nil {
			return err
		}
		done.Records = &report
	}
	if *f.json {
		err = render.JSON(cmd.OutOrStdout(), done)
	} else {
		done.print(cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	if done.Records != nil && len(done.Records.Damage) > 0 {
		return fmt.Errorf("weir's folder is damaged in %s; all that could be read is imported", render.Plural(len(done.Records.Damage), "place"))
	}
	return err
}

func (a *app) readWeirConfig(path string) (migrate.WeirConfig, error) {
	if path == "" {
		return migrate.ReadWeirConfig(nil, a.environ)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return migrate.WeirConfig{}, fmt.Errorf("cannot read weir's settings: %w", err)
	}
	weir, err := migrate.ReadWeirConfig(content, a.environ)
	if err != nil {
		return weir, fmt.Errorf("%s: %w", path, err)
	}
	return weir, nil
}

func importWeir(cmd *cobra.Command, job migrate.Import, stream string) (migrate.Report, error) {
	if err := errors.Join(job.Settings.Validate(), checkImporter(job.Settings.DataDir)); err != nil {
		return migrate.Report{}, err
	}
	job.Stream = nearestStream(job.Settings, stream)
	if job.Stream.Name != stream {
		return migrate.Report{}, fmt.Errorf("the settings have no stream %q; the nearest is %q", stream, job.Stream.Name)
	}
	read := newFolderRead(cmd, "importing")
	defer read.bar.Close()
	job.Progress = read.advance
	return job.Run()
}

// checkImporter keeps root, who can read weir's folder, from writing files that
// the server's user could not.
func checkImporter(dataDir string) error {
	if folder, err := inspect.Open(disk.OS{}, dataDir); err == nil {
		return folder.CheckOwner()
	}
	if info, err := os.Stat(dataDir); err == nil && os.Geteuid() == 0 {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
			return fmt.Errorf("the data folder belongs to user %d; import as that user, as with sudo -u '#%[1]d'", stat.Uid)
		}
	}
	return nil
}

// print keeps standard output for the settings, if there are any, so that it
// can be saved as it is.
func (m migration) print(out, notes io.Writer) {
	if m.Settings != nil {
		fmt.Fprint(out, m.Settings.TOML)
		for _, warning := range m.Settings.Warnings {
			fmt.Fprintln(notes, "penstock: warning:", warning)
		}
		out = notes
	}
	if m.Records == nil {
		return
	}
	fmt.Fprintln(out, render.Plural(m.Records.Imported, "record"), "imported")
	if before := m.Records.ImportedBefore; before > 0 {
		fmt.Fprintln(out, recordsWere(before), "imported before, and skipped")
	}
	if torn := m.Records.TornBytes; torn > 0 {
		fmt.Fprintln(out, "skipped", render.Plural(torn, "byte"), "of unfinished records, as a crash leaves them")
	}
	for _, damage := range m.Records.Damage {
		fmt.Fprintf(out, "damage: %s, %s at offset %d: %s\n", damage.File, render.Plural(damage.Length, "byte"), damage.Offset, damage.Reason)
	}
	printSetAside(out, m.Records.DeadLetters, "dead letters", "dl")
	printSetAside(out, m.Records.Quarantined, "quarantined", "quarantine")
}

func printSetAside(out io.Writer, files []migrate.SetAside, kind, command string) {
	for _, file := range files {
		fmt.Fprintf(out, "not imported (%s): %s, %s\n", kind, render.Line(file.File), render.Plural(file.Records, "readable record"))
	}
	if len(files) > 0 {
		fmt.Fprintf(out, "'weir-ctl %s requeue' can send those to Penstock's socket\n", command)
	}
}
