package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/stages/trace"
)

// traceEvent is an event of Chrome's trace format, whose times are microseconds.
type traceEvent struct {
	Name     string    `json:"name"`
	Category string    `json:"cat,omitempty"`
	Phase    string    `json:"ph"`
	Start    float64   `json:"ts"`
	Duration float64   `json:"dur"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Args     eventArgs `json:"args,omitzero"`
}

type eventArgs struct {
	Name     string   `json:"name,omitempty"`
	Time     string   `json:"time,omitempty"`
	Records  uint64   `json:"records,omitempty"`
	Overlaps []string `json:"overlaps,omitempty"`
}

// Perfetto returns batches as a file of Chrome trace events, each with its waits
// and work nested below it.
func Perfetto(slowest, recent []trace.Batch) ([]byte, error) {
	var origin time.Time
	if all := slices.Concat(slowest, recent); len(all) > 0 {
		origin = slices.MinFunc(all, compareStarts).Time
	}
	events := slices.Concat(groupEvents(1, "slowest batches", slowest, origin), groupEvents(2, "recent batches", recent, origin))
	file, err := json.Marshal(map[string][]traceEvent{"traceEvents": events})
	return append(file, '\n'), err
}

func compareStarts(a, b trace.Batch) int { return a.Time.Compare(b.Time) }

// groupEvents gives batches that overlap a lane each, since events on one
// thread must nest.
func groupEvents(process int, name string, group []trace.Batch, origin time.Time) []traceEvent {
	events := []traceEvent{{Name: "process_name", Phase: "M", Process: process, Args: eventArgs{Name: name}}}
	var busyUntil []trace.Seconds
	for _, batch := range slices.SortedFunc(slices.Values(group), compareStarts) {
		at := trace.Seconds(batch.Time.Sub(origin))
		lane := slices.IndexFunc(busyUntil, func(end trace.Seconds) bool { return end < at })
		if lane < 0 {
			lane, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		// Thread IDs are shared by all processes.
		thread := 1000*process + lane + 1
		if busyUntil[lane] == 0 {
			events = append(events, traceEvent{Name: "thread_name", Phase: "M", Process: process, Thread: thread, Args: eventArgs{Name: fmt.Sprint("lane ", lane+1)}})
		}
		busyUntil[lane] = at + batch.Total
		add := func(name, category string, took trace.Seconds, args eventArgs) {
			if took > 0 {
				events = append(events, traceEvent{name, category, "X", float64(at) / 1e3, float64(took) / 1e3, process, thread, args})
			}
		}
		add(batch.Tier+" batch", "batch", batch.Total, eventArgs{Time: batch.Time.Format(time.RFC3339Nano), Records: batch.Records, Overlaps: batch.Overlaps})
		for _, stage := range batch.Stages {
			add("wait for "+stage.Stage, "wait", stage.Wait, eventArgs{})
			at += stage.Wait
			add(stage.Stage, "work", stage.Work, eventArgs{})
			at += stage.Work
		}
	}
	return events
}
