// Package discard is the sink that drops every record, for benchmarks and trials.
package discard

import (
	"context"
	"errors"
	"strings"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// Factory returns the sink for the URL "discard:".
func Factory() sinksdk.Factory {
	return sinksdk.Factory{Scheme: "discard", AdaptiveBatches: true, New: newSink}
}

func newSink(config sinksdk.Config) (sinksdk.Sink, error) {
	// A destination here suggests that the user expects records to arrive.
	if _, rest, _ := strings.Cut(config.URL, ":"); rest != "" && rest != "//" {
		return nil, errors.New(`the discard sink takes no destination: write "discard:"`)
	}
	config.Log.Warn("this sink drops every record that it is given")
	return sink{}, nil
}

type sink struct{}

func (sink) Open(context.Context) error                 { return nil }
func (sink) Write(context.Context, sinksdk.Batch) error { return nil }
func (sink) Close() error                               { return nil }
