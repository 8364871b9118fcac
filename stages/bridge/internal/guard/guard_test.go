package guard

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/sinksdk"
)

type writeFunc func(context.Context, sinksdk.Batch) error

func (writeFunc) Open(context.Context) error                         { return nil }
func (w writeFunc) Write(ctx context.Context, b sinksdk.Batch) error { return w(ctx, b) }
func (writeFunc) Close() error                                       { return nil }

func returning(err error) writeFunc {
	return func(context.Context, sinksdk.Batch) error { return err }
}

func TestWhateverASinkDoesComesBackAsAnErrorThatCanBeTrusted(t *testing.T) {
	no := errors.New("no")
	for name, c := range map[string]struct {
		sink            writeFunc
		text            string
		outcome         sinksdk.Outcome
		isOpen, overdue bool
	}{
		"success":    {sink: returning(nil), isOpen: true},
		"unmarked":   {sink: returning(no), text: "no"},
		"partial":    {sink: returning(sinksdk.Partial(1, no)), text: "no", outcome: sinksdk.Outcome{Accepted: 1}},
		"throttled":  {sink: returning(sinksdk.RetryAfter(1, no)), text: "no", outcome: sinksdk.Outcome{Wait: 1}, isOpen: true},
		"rejected":   {sink: returning(sinksdk.Reject(no)), text: "no", outcome: sinksdk.Outcome{Rejected: true}, isOpen: true},
		"overclaims": {sink: returning(sinksdk.Partial(3, sinksdk.Reject(no))), text: "the sink claims 3 of 2 records: no"},
		"panics":     {sink: func(context.Context, sinksdk.Batch) error { panic("a bug") }, text: "the sink panicked: a bug"},
		"exits":      {sink: func(context.Context, sinksdk.Batch) error { runtime.Goexit(); return nil }, text: errExited.Error()},
		"times out":  {sink: func(ctx context.Context, _ sinksdk.Batch) error { <-ctx.Done(); return ctx.Err() }, text: "no answer within the timeout of 1s"},
		"is late":    {sink: func(context.Context, sinksdk.Batch) error { time.Sleep(time.Hour); return nil }, isOpen: true, overdue: true},
		"appends": {sink: func(_ context.Context, b sinksdk.Batch) error {
			_ = append(b.Records, sinksdk.Record{Payload: []byte("stray")})
			return nil
		}, isOpen: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			overdue, records := false, make([]sinksdk.Record, 3)
			g := Guard{Sink: c.sink, Spec: sinksdk.Spec{Limits: sinksdk.Limits{Timeout: time.Second}}, Overdue: func(error) { overdue = true }, Log: zap.NewNop()}
			err := errors.Join(g.Open(t.Context()), g.Write(t.Context(), g.Spec.Limits.Timeout, records[:2]))
			if (err == nil) != (c.text == "") || err != nil && !strings.HasPrefix(err.Error(), c.text) || !reflect.DeepEqual(sinksdk.Classify(err), c.outcome) {
				t.Errorf("%s: got %v, with %+v", name, err, sinksdk.Classify(err))
			}
			if g.IsOpen() != c.isOpen || overdue != c.overdue || records[2].Payload != nil {
				t.Errorf("%s: open %v, overdue %v, the next record %q", name, g.IsOpen(), overdue, records[2].Payload)
			}
		})
	}
}
