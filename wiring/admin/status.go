package admin

import (
	"path/filepath"
	"time"

	"github.com/penstock-buffer/penstock/stages/bridge"
	"github.com/penstock-buffer/penstock/stages/trace"
)

// Status is the answer of /status. Its JSON is a stable format. Counts are since
// the start.
type Status struct {
	Readiness
	// Compression is the setting.
	Compression string `json:"compression"`
	// Streams is empty until recovery is done.
	Streams []StreamStatus `json:"streams"`
}

// Readiness says whether pushes are accepted, and if not, why.
type Readiness struct {
	Ready  bool   `json:"ready"`
	Reason string `json:"reason,omitempty"`
}

// StreamStatus is one stream's.
type StreamStatus struct {
	Name string `json:"name"`
	Readiness
	Socket      string `json:"socket"`
	Connections int    `json:"connections"`
	// Slow names a disk operation or a stage that has run for over a second.
	Slow string `json:"slow,omitempty"`

	DiskBytes    int64 `json:"disk_bytes"`
	MaxDiskBytes int64 `json:"max_disk_bytes"`
	// RoomBytes is what records may still take, by the cap and by the filesystem.
	RoomBytes      int64  `json:"room_bytes"`
	DamagedRecords uint64 `json:"damaged_records"`

	// Codec is the one that is set, or that auto has picked.
	Codec        string `json:"codec"`
	Records      int64  `json:"records"`
	LogicalBytes int64  `json:"logical_bytes"`
	StoredBytes  int64  `json:"stored_bytes"`

	Writes       int64         `json:"writes"`
	WriteTime    trace.Seconds `json:"write_seconds"`
	Syncs        int64         `json:"syncs"`
	SyncTime     trace.Seconds `json:"sync_seconds"`
	SyncFailures int64         `json:"sync_failures"`

	Sinks []SinkStatus `json:"sinks"`
}

// SinkStatus is one sink's. It leaves out the URL, whose path may be a secret.
type SinkStatus struct {
	Name string `json:"name"`
	// Holding says that the last attempt failed.
	Holding     bool          `json:"holding"`
	Delivered   uint64        `json:"delivered_records"`
	Backlog     uint64        `json:"backlog_records"`
	OldestAge   trace.Seconds `json:"oldest_record_age_seconds"`
	DeadLetters int           `json:"dead_letters"`
	// LastError stays after the sink has recovered.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Remedy names a command that may end a hold.
	Remedy string `json:"remedy,omitempty"`
	// RejectsAll says that many records in a row have become dead letters, which
	// points to the settings rather than to the records.
	RejectsAll bool `json:"rejects_all,omitempty"`
}

func readinessOf(refusal error) Readiness {
	if refusal != nil {
		return Readiness{Reason: refusal.Error()}
	}
	return Readiness{Ready: true}
}

func (p *Parts) status() Status {
	status := Status{Readiness: readinessOf(errRecovering), Compression: p.Compression.Get().String(), Streams: []StreamStatus{}}
	if p.Started.Load() {
		status.Readiness = readinessOf(p.Readiness())
		for _, s := range p.Streams {
			status.Streams = append(status.Streams, s.status())
		}
	}
	return status
}

func (s *Stream) status() StreamStatus {
	held, written, synced := s.Store.Snapshot(), s.Write.Snapshot(), s.Fsync.Snapshot()
	status := StreamStatus{
		Name: s.Store.Name, Readiness: readinessOf(s.Hub.Readiness()), Socket: s.Socket, Connections: s.Wire.Connections(), Slow: s.Store.Watch.Slow(),
		DiskBytes: held.Bytes, MaxDiskBytes: held.MaxBytes, RoomBytes: s.Store.Room(), DamagedRecords: held.DamagedRecords,
		Codec: s.Compress.InUse().String(), Records: written.Records, LogicalBytes: written.LogicalBytes, StoredBytes: written.StoredBytes,
		Writes: written.Writes, WriteTime: trace.Seconds(written.Time),
		Syncs: synced.Syncs, SyncTime: trace.Seconds(synced.Time), SyncFailures: synced.Failures,
	}
	if path, err := filepath.Abs(s.Socket); err == nil {
		status.Socket = path
	}
	for _, b := range s.Bridges {
		status.Sinks = append(status.Sinks, sinkStatusOf(b.Snapshot()))
	}
	return status
}

const manyRejected = 100

func sinkStatusOf(s bridge.Snapshot) SinkStatus {
	status := SinkStatus{
		Name: s.Name, Holding: s.Holding, Delivered: s.Delivered, Backlog: s.Backlog, DeadLetters: s.DeadLetters.Letters,
		LastError: s.LastError, LastErrorAt: s.LastErrorAt, Remedy: s.Remedy, RejectsAll: s.RejectedInARow >= manyRejected,
	}
	if !s.Oldest.IsZero() {
		status.OldestAge = trace.Seconds(max(0, time.Since(s.Oldest)))
	}
	return status
}
