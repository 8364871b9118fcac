// Package inspect finds what a command's arguments name in a data folder, and
// prints records. The work on the files is the store's, in package offline.
package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/penstock-buffer/penstock/codecs/setting"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/stages/store"
	"github.com/penstock-buffer/penstock/stages/store/offline"
)

// Folder is a data folder that a server has used.
type Folder struct {
	offline.Folder
	streams []string
}

// Open finds a data folder. It never makes one, so a mistyped path is an error.
func Open(fsys disk.FS, dir string) (*Folder, error) {
	if _, err := fsys.List(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no data folder %s; check --data-dir", dir)
	}
	folder := offline.Folder{FS: fsys, Dir: dir}
	streams, err := folder.Streams()
	if err != nil {
		return nil, fmt.Errorf("cannot read the data folder: %w", err)
	}
	if len(streams) == 0 {
		return nil, fmt.Errorf("%s is not a data folder, since it holds no stream; check --data-dir", dir)
	}
	return &Folder{folder, streams}, nil
}

// FindStreams takes "" for all.
func (f *Folder) FindStreams(name string) ([]string, error) {
	switch {
	case name == "":
		return f.streams, nil
	case slices.Contains(f.streams, name):
		return []string{name}, nil
	}
	return nil, fmt.Errorf("the data folder has no stream %q; the nearest is %q", name, setting.Nearest(name, f.streams))
}

// FindSinks returns the sinks of that stream and name, either of which may be ""
// for all. A name that matches none is an error.
func (f *Folder) FindSinks(stream, name string) (sinks []offline.Sink, err error) {
	streams, err := f.FindStreams(stream)
	if err != nil {
		return nil, err
	}
	all, err := f.Sinks(streams...)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, sink := range all {
		known = append(known, sink.Name)
		if name == "" || name == sink.Name {
			sinks = append(sinks, sink)
		}
	}
	if name != "" && len(sinks) == 0 {
		return nil, noSuch("sink", name, stream, known)
	}
	return sinks, nil
}

func noSuch(kind, name, stream string, known []string) error {
	place := "the data folder"
	if stream != "" {
		place = fmt.Sprintf("the stream %q", stream)
	}
	if len(known) == 0 {
		return fmt.Errorf("%s has no %s %q", place, kind, name)
	}
	return fmt.Errorf("%s has no %s %q; the nearest is %q", place, kind, name, setting.Nearest(name, known))
}

// FindSink is FindSinks where exactly one must match.
func (f *Folder) FindSink(stream, name string) (offline.Sink, error) {
	sinks, err := f.FindSinks(stream, name)
	switch {
	case err != nil:
		return offline.Sink{}, err
	case len(sinks) == 0:
		return offline.Sink{}, errors.New("the data folder has no sink")
	case len(sinks) == 1:
		return sinks[0], nil
	}
	var choices []string
	for _, sink := range sinks {
		choice := "--sink " + sink.Name
		if len(f.streams) > 1 {
			choice += " --stream " + sink.Stream
		}
		choices = append(choices, choice)
	}
	return offline.Sink{}, fmt.Errorf("say which sink: %s", strings.Join(choices, ", or "))
}

// CheckOwner fails unless this process may write in place of the server. Files
// made by another user, root above all, would be closed to it.
func (f *Folder) CheckOwner() error {
	info, err := os.Stat(store.LayoutOf(f.Dir, "").Dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("the data folder belongs to user %d, whose server could not read the files that this would write; run it as that user, as with sudo -u '#%[1]d'", stat.Uid)
	}
	return nil
}

// locked runs a change while no server can start. It must be safe to repeat.
func (f *Folder) locked(change func(*store.Folder) error) error {
	held, err := store.Lock(f.FS, f.Dir)
	if errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("another penstock is using the data folder %s; stop it first", f.Dir)
	}
	if err != nil {
		return err
	}
	if err = change(held); disk.IsFull(err) {
		held.ReleaseReserves()
		err = change(held)
	}
	return errors.Join(err, held.Close())
}
