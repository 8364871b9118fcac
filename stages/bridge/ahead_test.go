package bridge

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

type aheadSink struct {
	*scriptedSink
	encoded chan string
}

func (s aheadSink) EncodeAhead(batch sinksdk.Batch) {
	s.encoded <- string(batch.Records[0].Payload)
	panic("which costs only the head start")
}

func TestFullBatchIsEncodedWhileTheOneBeforeItIsWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		encoded, during := make(chan string, 10), []string{}
		r.options, r.wrapped = "batch-records=2", aheadSink{r.sink, encoded}
		r.sink.onWrite = func(_ context.Context, _ int, payloads []string) error {
			time.Sleep(time.Second)
			for len(encoded) > 0 {
				during = append(during, <-encoded+" during "+payloads[0])
			}
			return nil
		}
		r.start().pushLetters("abcdefghi")
		r.wantDelivered(strings.Split("abcdefghi", "")...)
		// Nothing is read ahead of the first write, and the last batch may still grow.
		if got := strings.Join(during, ", "); got != "e during c, g during e" {
			t.Errorf("encoded %s", got)
		}
	})
}
