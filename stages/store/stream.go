package store

import (
	"context"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// StreamOptions are what a Stream is made from.
type StreamOptions struct {
	Name                 string
	SegmentSize, MaxDisk int64
	// Shards is how many take pushes. Folders left from a higher count only drain.
	Shards   int
	Random   io.Reader
	Registry prometheus.Registerer
	Log      *zap.Logger
}

// Stream is one buffer in a running server: its shards' logs, and the disk budget
// that they share with its sinks.
type Stream struct {
	StreamOptions
	Layout Layout
	// Logs has the shards that take pushes first. A log frees what every open sink
	// has passed, so all sinks must be opened before its keeper runs.
	Logs []*wab.Log

	shardNumbers []int // of Logs
	fsys         *ledger
	budget       *budget
	quarantine   *quarantine
}

// KeepReserve releases and rebuilds the reserve, until the context ends.
func (s *Stream) KeepReserve(ctx context.Context) {
	s.budget.keepReserve(ctx, func() {
		for _, log := range s.Logs {
			log.WakeKeeper()
		}
	})
}

// Refusal returns why a shard takes no pushes for now, or nil.
func (s *Stream) Refusal(shard int) error {
	if s.budget.DiskFull() {
		return ErrDiskFull
	}
	return s.Logs[shard].Refusal()
}

// Pressure returns the share of the cap that is in use.
func (s *Stream) Pressure() float64 { return float64(s.fsys.total.Load()) / float64(s.MaxDisk) }

// ScratchFits reports whether a temporary copy may take that many more bytes.
func (s *Stream) ScratchFits(bytes int64) bool {
	return !s.budget.DiskFull() && s.fsys.total.Load()+bytes <= s.MaxDisk
}

// Room returns the bytes that records may still take, by the cap and by the
// filesystem.
func (s *Stream) Room() int64 {
	room := max(0, s.budget.room())
	if free, err := s.fsys.Free(s.Layout.Dir); err == nil {
		return min(room, free)
	}
	return room
}

// Snapshot is the state of a stream's folder.
type Snapshot struct {
	Bytes, MaxBytes int64
	Segments        int
	DamagedRecords  uint64
}

// Snapshot may be called from any goroutine.
func (s *Stream) Snapshot() Snapshot {
	snapshot := Snapshot{Bytes: s.fsys.total.Load(), MaxBytes: s.MaxDisk, DamagedRecords: s.quarantine.damagedRecords()}
	for _, log := range s.Logs {
		snapshot.Segments += log.Segments()
	}
	return snapshot
}

func (s *Stream) registerMetrics() {
	with := promauto.With(s.Registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "penstock_wab_bytes_on_disk", Help: "Bytes in the stream's folder, all of which count against the cap."},
		func() float64 { return float64(s.fsys.total.Load()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "penstock_wab_max_bytes", Help: "The stream's disk cap."},
		func() float64 { return float64(s.MaxDisk) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "penstock_wab_damaged_records_total", Help: "Records that were stored and could not be read back."},
		func() float64 { return float64(s.quarantine.damagedRecords()) })
}
