package trace

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// Report is where the time went between two moments. Its JSON is a stable format.
type Report struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Bottleneck is one sentence, for people.
	Bottleneck string `json:"bottleneck"`
	// Tiers and Sinks have only those with batches.
	Tiers []Breakdown `json:"tiers"`
	Sinks []Lag       `json:"sinks"`
	// Slowest begins with the slowest.
	Slowest []Batch `json:"slowest"`
}

// Breakdown is the acks of one tier. The means of its stages add up to that of
// its total.
type Breakdown struct {
	Tier    string `json:"tier"`
	Batches uint64 `json:"batches"`
	Records uint64 `json:"records"`
	// Syncs counts those that the acks waited for.
	Syncs  uint64        `json:"syncs"`
	Total  Spread        `json:"total"`
	Stages []StageSpread `json:"stages"`
}

// StageSpread is one stage's line in a Breakdown.
type StageSpread struct {
	Stage string `json:"stage"`
	Wait  Spread `json:"wait"`
	Work  Spread `json:"work"`
}

// Lag is the time from a sync until a sink has committed the records.
type Lag struct {
	Sink    string `json:"sink"`
	Batches uint64 `json:"batches"`
	Wait    Spread `json:"wait"`
	Work    Spread `json:"work"`
	Total   Spread `json:"total"`
}

// Spread describes durations. Its percentiles are over batches, and within 6.25%.
// Its mean is exact: over records in a Breakdown, and over batches in a Lag.
type Spread struct {
	Mean Seconds `json:"mean_seconds"`
	P50  Seconds `json:"p50_seconds"`
	P99  Seconds `json:"p99_seconds"`
}

// Batch is the trace of one batch, whose stages add up to its total.
type Batch struct {
	// Time is when its first byte was read.
	Time    time.Time   `json:"time"`
	Tier    string      `json:"tier"`
	Records uint64      `json:"records"`
	Total   Seconds     `json:"total_seconds"`
	Stages  []StageTime `json:"stages"`
	// Overlaps has "roll", "compaction" or "gc" for each that fell in its time.
	Overlaps []string `json:"overlaps,omitempty"`
}

// StageTime is the time in one stage.
type StageTime struct {
	Stage string  `json:"stage"`
	Wait  Seconds `json:"wait_seconds"`
	Work  Seconds `json:"work_seconds"`
}

// Second is one second's acks of a tier, with their mean time in each stage.
type Second struct {
	Time    time.Time   `json:"time"`
	Tier    string      `json:"tier"`
	Batches uint64      `json:"batches"`
	Records uint64      `json:"records"`
	Stages  []StageTime `json:"stages"`
}

// Seconds is a duration that JSON shows as a number of seconds.
type Seconds time.Duration

// MarshalJSON implements json.Marshaler.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(s)/float64(time.Second), 'f', -1, 64), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(text []byte) error {
	var seconds float64
	err := json.Unmarshal(text, &seconds)
	*s = Seconds(math.Round(seconds * float64(time.Second)))
	return err
}

// Fraction returns s divided by whole.
func (s Seconds) Fraction(whole Seconds) float64 { return float64(s) / float64(max(1, whole)) }
