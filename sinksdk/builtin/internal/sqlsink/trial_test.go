package sqlsink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/sinktest"
)

// uniqueTable has a unique index, and refuses the payload "bad".
type uniqueTable struct {
	Session
	rows  map[string]bool
	tries int
	// suspects turns the index of the row that failed into what the error names.
	suspects func(index int) []int
	latency  time.Duration
}

func (u *uniqueTable) Try(_ context.Context, records []sinksdk.Record) error {
	u.tries++
	time.Sleep(u.latency)
	added := map[string]bool{}
	for i, record := range records {
		key := string(record.Payload)
		if key == "bad" || u.rows[key] || added[key] {
			return sinksdk.Reject(errors.New("refused"), u.suspects(i)...)
		}
		added[key] = true
	}
	maps.Copy(u.rows, added)
	return nil
}

func rightSuspect(index int) []int { return []int{index} }
func noSuspect(int) []int          { return nil }

func TestATrialBlamesWhatInsertingOneByOneWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payloads := rapid.SliceOfN(rapid.OneOf(rapid.Just("bad"), rapid.StringMatching("[a-z]{1,2}")), 1, 400).Draw(t, "payloads")
		anySuspect := func(int) []int { return []int{rapid.IntRange(0, 500).Draw(t, "suspect")} }
		kind := rapid.IntRange(0, 2).Draw(t, "kind of error")
		table := &uniqueTable{rows: map[string]bool{}, suspects: []func(int) []int{rightSuspect, noSuspect, anySuspect}[kind]}
		var want []int
		for i, payload := range payloads {
			if payload == "bad" || slices.Contains(payloads[:i], payload) {
				want = append(want, i)
			}
		}
		reasons := map[int]error{}
		err := tryRest(context.Background(), table, sinktest.Batch(payloads...).Records, 0, reasons)
		if got := slices.Sorted(maps.Keys(reasons)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestATrialTakesFewTriesForEachBadRecord(t *testing.T) {
	for name, c := range map[string]struct {
		suspects        func(int) []int
		every, maxTries int
	}{
		"one in many, named": {rightSuspect, 10_000, 15},
		"1%, named":          {rightSuspect, 100, 400},
		"1%, not named":      {noSuspect, 100, 1000},
		"1%, misnamed":       {func(int) []int { return []int{0} }, 100, 1000},
		"all":                {noSuspect, 1, 10_100},
	} {
		records := sinktest.Batch(make([]string, 10_000)...).Records
		for i := range records {
			records[i].Payload = records[i].ID[:]
			if i%c.every == c.every-1 {
				records[i].Payload = []byte("bad")
			}
		}
		table, reasons := &uniqueTable{rows: map[string]bool{}, suspects: c.suspects}, map[int]error{}
		if err := tryRest(t.Context(), table, records, 0, reasons); err != nil || len(reasons) != len(records)/c.every || table.tries > c.maxTries {
			t.Errorf("%s: %d found in %d tries, %v; want at most %d tries", name, len(reasons), table.tries, err, c.maxTries)
		}
	}
}

func TestASlowTrialKeepsWhatItFoundInHalfItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		table, reasons := &uniqueTable{suspects: rightSuspect, latency: 100 * time.Millisecond}, map[int]error{}
		err := tryRest(ctx, table, sinktest.Batch(slices.Repeat([]string{"bad"}, 1000)...).Records, 0, reasons)
		if err != nil || ctx.Err() != nil || len(reasons) < 100 {
			t.Fatalf("%d found, %v, %v", len(reasons), err, ctx.Err())
		}
	})
}
