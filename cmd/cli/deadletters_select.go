package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-buffer/penstock/cmd/internal/inspect"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/offline"
)

// letterFlags select dead letters.
type letterFlags struct {
	stream       *streamName
	sink         string
	ids          []string
	since, until string
}

// withLetters gives a command the flags that select dead letters, and has it run
// on their selection.
func (a *app) withLetters(cmd *cobra.Command, several bool, run func(letterSelection) error) *cobra.Command {
	f := &letterFlags{stream: optionalStreamFlag(cmd, "the stream that the sink is in")}
	flags := cmd.Flags()
	flags.StringVar(&f.sink, "sink", "", "`NAME` of the sink")
	flags.StringArrayVar(&f.ids, "id", nil, "only the record with this `ID`; may be repeated, or list several with commas")
	flags.StringVar(&f.since, "since", "", "only those rejected at or after this `TIME`: 2026-03-01T12:00:00Z, 2026-03-01 (UTC), or 90m for that long ago")
	flags.StringVar(&f.until, "until", "", "only those rejected before this `TIME`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		selection, err := a.selectLetters(cmd, f, several)
		if err != nil {
			return err
		}
		return run(selection)
	}
	return cmd
}

// letterSelection is what letterFlags mean in one folder.
type letterSelection struct {
	folder *inspect.Folder
	sinks  []offline.Sink
	filter deadletter.Filter
}

// selectLetters takes every sink if several are allowed and none is named.
func (a *app) selectLetters(cmd *cobra.Command, f *letterFlags, several bool) (s letterSelection, err error) {
	// An unset shell variable must not widen a drop to every letter.
	for _, name := range []string{"sink", "since", "until"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return s, fmt.Errorf("--%s is empty", name)
		}
	}
	if f.sink != "" && !plainWord.MatchString(f.sink) {
		return s, errors.New("--sink takes a sink's name here, such as postgres, and not its URL")
	}
	if s.filter, err = f.filter(time.Now()); err != nil {
		return s, err
	}
	if s.folder, err = a.folder(cmd); err != nil {
		return s, err
	}
	if several {
		s.sinks, err = s.folder.FindSinks(f.stream.String(), f.sink)
	} else {
		s.sinks = make([]offline.Sink, 1)
		s.sinks[0], err = s.folder.FindSink(f.stream.String(), f.sink)
	}
	if err != nil {
		return s, err
	}
	return s, s.folder.CheckIDs(s.sinks, s.filter.IDs)
}

func (f *letterFlags) filter(now time.Time) (filter deadletter.Filter, err error) {
	for _, list := range f.ids {
		for text := range strings.SplitSeq(list, ",") {
			id, err := sinksdk.ParseID(strings.TrimSpace(text))
			if err != nil {
				return filter, fmt.Errorf("--id: %w", err)
			}
			filter.IDs = append(filter.IDs, id)
		}
	}
	if filter.Since, err = parseMoment(f.since, now); err != nil {
		return filter, fmt.Errorf("--since: %w", err)
	}
	if filter.Until, err = parseMoment(f.until, now); err != nil {
		return filter, fmt.Errorf("--until: %w", err)
	}
	if f.until != "" && !filter.Since.Before(filter.Until) {
		return filter, errors.New("no time is at or after --since and also before --until")
	}
	return filter, nil
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time such as 2026-03-01T12:00:00Z, 2026-03-01, or 90m for that long ago", text)
}

// each visits the selected letters, sink by sink.
func (s letterSelection) each(onDamage func(offline.Damage), visit func(offline.Sink, deadletter.Letter) error) error {
	for _, sink := range s.sinks {
		if err := s.folder.EachLetter(sink, s.filter, onDamage, func(l deadletter.Letter) error { return visit(sink, l) }); err != nil {
			return err
		}
	}
	return nil
}
