package logreader

import (
	"math"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// Log is one shard's log, read from a sink's cursor on. wab.Reader documents the
// methods.
type Log interface {
	Next() (wab.Chunk, bool, error)
	Notify(chan<- struct{})
	SyncedAt(sinksdk.ID) (time.Time, bool)
	Close()
}

// Shard is a log, and the sink's cursor in it at the start.
type Shard struct {
	Log    Log
	Cursor cursor.State
}

// shardReader fills one batch at a time from one log.
type shardReader struct {
	Shard
	index  int
	limits sinksdk.Limits
	chunk  wab.Chunk // read, and not yet in a batch
	batch  *Batch    // nil until there is something to put in it
}

// read goes on until the batch is full or the log has no more. It reports whether
// it read anything.
func (s *shardReader) read(emptyBatch func() *Batch) (progressed bool, err error) {
	for s.batch == nil || !s.batch.full {
		if s.chunk.Records.Len() == 0 && s.chunk.Lost == 0 {
			var found bool
			s.chunk, found, err = s.Log.Next()
			if !found && err == nil && s.batch != nil && s.batch.Resent {
				s.batch.full = true // the log no longer holds the rest of it
			}
			if !found {
				return progressed, err
			}
		}
		if s.batch == nil {
			s.begin(emptyBatch())
		}
		s.fill(s.batch)
		progressed = true
	}
	return progressed, nil
}

func (s *shardReader) begin(b *Batch) {
	s.batch = b
	b.Shard, b.Start = s.index, s.chunk.After
	b.Resent = b.Start.Run == s.Cursor.Run && b.Start.Seq < s.Cursor.Pending
	if !b.Resent {
		s.Cursor.Pending = 0
	}
}

// fill moves records from the chunk to the batch.
func (s *shardReader) fill(b *Batch) {
	chunk, wasEmpty := &s.chunk, len(b.Records) == 0
	follows := chunk.After.Run == b.Start.Run && chunk.After.Seq == b.Start.Seq+uint64(len(b.Records))
	if !follows || chunk.Lost > 0 {
		b.full = true
		if wasEmpty {
			b.Lost, chunk.Lost = chunk.Lost, 0
		}
		return
	}
	maxRecords, maxBytes := s.limits.Records, s.limits.Bytes
	if b.Resent {
		maxRecords, maxBytes = int(s.Cursor.Pending-b.Start.Seq), math.MaxInt
	}
	// Neighbouring records mostly share a time, so it is converted once.
	var received time.Time
	lastMicros := int64(math.MinInt64)
	for !b.full && chunk.Records.Len() > 0 {
		if len(b.Records) > 0 && b.bytes+chunk.Records.NextSize() > maxBytes {
			b.full = true
			break
		}
		payload, micros := chunk.Records.Next()
		if micros != lastMicros {
			received, lastMicros = time.UnixMicro(micros).UTC(), micros
		}
		chunk.After.Seq++
		b.Records = append(b.Records, sinksdk.Record{ID: b.Start.Run.ID(chunk.After.Seq), Time: received, Payload: b.copyPayload(payload, s.limits.Bytes)})
		b.full = len(b.Records) >= maxRecords || b.bytes >= maxBytes
	}
	if wasEmpty {
		s.startLinger(b)
	}
}

// startLinger counts from the first record's receipt. The time already waited is
// kept between zero and the linger, in case the wall clock has jumped.
func (s *shardReader) startLinger(b *Batch) {
	first, now := b.Records[0], time.Now()
	waited := min(max(0, now.Sub(first.Time)), s.limits.Linger)
	b.due, b.SyncedAt = now.Add(s.limits.Linger-waited), first.Time
	if syncedAt, known := s.Log.SyncedAt(first.ID); known {
		b.SyncedAt = syncedAt
	}
}
