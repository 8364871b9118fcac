package decide

import (
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

func TestPaceFollowsTheTimeOfAWrite(t *testing.T) {
	const start, timeout = startWeight, 100 * time.Second
	for name, c := range map[string]struct {
		limit, weight int
		seconds       time.Duration
		want          int
	}{
		"quick":                    {start, start - 9, 24, 2 * start},
		"very quick":               {start, start, 3, 4 * start},
		"quick, but small":         {start, start / 2, 1, start},
		"not quick":                {start, start, 25, start},
		"slow":                     {8 * start, 8 * start, 51, 4 * start},
		"slow whatever the size":   {start, start, 70, start},
		"slow, after a time-out":   {800, 800, 70, 900},
		"near the time-out":        {800, 800, 80, 800},
		"quick, after an outage":   {1, 300, 4, 600},
		"done only with more time": {start, start, 150, start / 2},
		"not opted in":             {0, start, 150, 0},
	} {
		if got := (Pace{timeout, timeout, c.limit}).AfterSuccess(c.weight, c.seconds*time.Second); got.weight != c.want {
			t.Errorf("%s: got %d, want %d", name, got.weight, c.want)
		}
	}
}

func TestWritesThatTimeOutTogetherDoubleTheTimeOnce(t *testing.T) {
	p := NewPace(time.Minute, true)
	if p = p.AfterTimeout(9, time.Minute, false).AfterTimeout(9, time.Minute, false); p.Timeout != 2*time.Minute {
		t.Errorf("got %v", p.Timeout)
	}
	for range 20 {
		p = p.AfterTimeout(9, p.Timeout, false)
	}
	if quick := p.AfterSuccess(9, time.Second); p.Timeout != 16*time.Minute || quick.Timeout != time.Minute {
		t.Errorf("it rose to %v, and fell to %v", p.Timeout, quick.Timeout)
	}
}

func TestRecordHeavierThanTheLimitGoesAlone(t *testing.T) {
	records := []sinksdk.Record{{Payload: make([]byte, 36)}, {Payload: make([]byte, 36)}, {Payload: make([]byte, 36)}}
	for limit, want := range map[int]int{0: 3, 1: 1, 199: 1, 200: 2, 300: 3} {
		if got := (Pace{weight: limit}).Fit(records); got != want {
			t.Errorf("%d: got %d", limit, got)
		}
	}
}
