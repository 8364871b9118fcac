package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/penstock-buffer/penstock/codecs/setting"
	"github.com/penstock-buffer/penstock/stages/trace"
)

// Traces is the answer of /traces. Its JSON is a stable format.
type Traces struct {
	Stream string `json:"stream"`
	trace.Report
	// Recent and Timeline come only with=recent and with=timeline.
	Recent   []trace.Batch  `json:"recent,omitempty"`
	Timeline []trace.Second `json:"timeline,omitempty"`
}

// defaultLookBack is how far back traces go unless since says otherwise.
const defaultLookBack = time.Minute

// ParseLookBack reads how far back traces should go.
func ParseLookBack(text string) (time.Duration, error) {
	lookBack, err := time.ParseDuration(text)
	switch {
	case err != nil || lookBack <= 0:
		return 0, fmt.Errorf("%q is not a time to look back, such as 30s, 10m or 12h", text)
	case lookBack > trace.Reach:
		return 0, fmt.Errorf("%s is further back than the 24h for which traces are kept", text)
	}
	return lookBack, nil
}

func (p *Parts) serveTraces(w http.ResponseWriter, r *http.Request) {
	if !p.Started.Load() {
		http.Error(w, errRecovering.Error(), http.StatusServiceUnavailable)
		return
	}
	query := r.URL.Query()
	stream, err := p.streamNamed(cmp.Or(query.Get("stream"), setting.DefaultStream))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	traces, err := stream.traces(query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answerJSON(w, traces)
}

func (p *Parts) streamNamed(name string) (*Stream, error) {
	var names []string
	for _, s := range p.Streams {
		if s.Store.Name == name {
			return s, nil
		}
		names = append(names, s.Store.Name)
	}
	if err := setting.CheckName(name); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("there is no stream %q; the nearest is %q", name, setting.Nearest(name, names))
}

func (s *Stream) traces(query url.Values) (Traces, error) {
	for key := range query {
		if key != "stream" && key != "since" && key != "with" {
			return Traces{}, fmt.Errorf("unknown parameter %q; there are stream, since and with", key)
		}
	}
	lookBack, err := ParseLookBack(cmp.Or(query.Get("since"), defaultLookBack.String()))
	if err != nil {
		return Traces{}, fmt.Errorf("since: %w", err)
	}
	traces := Traces{Stream: s.Store.Name, Report: s.Traces.Report(time.Now().Add(-lookBack))}
	for _, extra := range query["with"] {
		switch extra {
		case "recent":
			if traces.Recent == nil {
				traces.Recent = s.Traces.Recent(traces.From)
			}
		case "timeline":
			if traces.Timeline == nil {
				traces.Timeline = s.Traces.Timeline()
			}
		default:
			return Traces{}, fmt.Errorf("with: %q is neither recent nor timeline", extra)
		}
	}
	return traces, nil
}
