package wiring_test

import (
	"slices"
	"testing"
	"time"
)

func TestSinkThatIsDownHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, p *pipeline) {
		late := new(scriptedSink)
		late.down.Store(true)
		factory := late.factory()
		factory.Scheme = "late"
		p.settings.Sinks, p.settings.SegmentSize = []string{"scripted:", "late:"}, 4<<10
		producer := p.start(factory).connect()
		records := numbered(sized("r", 1000), 20)
		for _, record := range records {
			producer.send(pushFrame(durable, record)).want(ackFrame)
		}
		time.Sleep(time.Minute)
		if got := p.sink.payloads(); !slices.Equal(got, records) || len(late.payloads()) > 0 {
			t.Fatalf("the sinks have %d and %d records, want 20 and 0", len(got), len(late.payloads()))
		}
		late.down.Store(false)
		time.Sleep(time.Minute)
		if got, held := late.payloads(), p.stream.Store.Snapshot().Segments; !slices.Equal(got, records) || held != 1 {
			t.Errorf("the late sink caught up on %d records, and %d segments are held", len(got), held)
		}
	})
}
