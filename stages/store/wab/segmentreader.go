package wab

import (
	"errors"
	"io"
	"sync"

	"github.com/penstock-buffer/penstock/codecs/block"
)

// Chunk is consecutive records of one run, or a range of them that is lost.
type Chunk struct {
	// After is the position just before the chunk.
	After Position
	// Records is valid until the reader's next call.
	Records block.Records
	// Lost counts records that were reported as damage, in place of Records.
	Lost uint64

	// Why they are lost, and which bytes of the segment held them.
	cause      string
	start, end int64
}

func lostChunk(s Segment, first, last uint64, cause string) Chunk {
	return Chunk{After: Position{s.Number, s.Run, first - 1}, Lost: last - first + 1, cause: cause}
}

// next returns the position just after the chunk.
func (c Chunk) next() Position {
	return Position{c.After.Segment, c.After.Run, c.After.Seq + c.Lost + uint64(c.Records.Len())}
}

func (c Chunk) damage(path string) Damage {
	return Damage{Segment: path, Offset: c.start, Run: c.After.Run, First: c.After.Seq + 1, Last: c.After.Seq + c.Lost, Cause: c.cause}
}

// gapBefore returns the records of a segment's run that are missing between a
// position and the segment, if there are any.
func gapBefore(s Segment, from Position) (Chunk, bool) {
	first := s.First
	switch {
	case from.Run == s.Run:
		first = from.Seq + 1
	case from.Segment > 0 && from.Segment < s.Number:
		first = 1 // the whole run came after the position
	}
	return lostChunk(s, first, s.First-1, "the segment before this one is missing"), first < s.First
}

// segmentReader reads the blocks of one file, and judges what is missing between
// them. The server and the commands both use it, and so agree on what is damage.
type segmentReader struct {
	scanner block.Scanner
	buffers *readBuffers // nil while it rests
	pool    *Buffers
	goodEnd int64       // where the last good block ended
	ahead   block.Block // found past a gap, which was returned first
}

// Buffers are shared by a server's readers, so that one which is idle holds none.
type Buffers struct{ idle sync.Pool }

func (b *Buffers) take() *readBuffers {
	if buffers, found := b.idle.Get().(*readBuffers); found {
		return buffers
	}
	return new(readBuffers)
}

type readBuffers struct {
	scanned  []byte
	unpacker block.Unpacker
	isLarge  bool // too large to be worth keeping
}

// rest keeps the reader's place, and ends the life of its last chunk.
func (r *segmentReader) rest() {
	if r.buffers == nil || r.ahead.Count > 0 {
		return
	}
	r.buffers.scanned = r.scanner.SwapBuffer(nil)
	if !r.buffers.isLarge {
		r.pool.idle.Put(r.buffers)
	}
	r.buffers = nil
}

func (r *segmentReader) reset(file io.ReaderAt, s Segment, limit int64) {
	r.goodEnd, r.ahead = 0, block.Block{}
	r.scanner.Reset(file, s.Seed(), limit)
}

// read returns the chunk that begins at the sequence number first, which must be
// within the segment's range.
func (r *segmentReader) read(s Segment, first uint64) (Chunk, error) {
	lose := func(last uint64, end int64, cause string) (Chunk, error) {
		chunk := lostChunk(s, first, last, cause)
		chunk.start, chunk.end = r.goodEnd, max(end, r.goodEnd)
		return chunk, nil
	}
	if r.buffers == nil {
		r.buffers = r.pool.take()
		r.scanner.SwapBuffer(r.buffers.scanned)
	}
	r.scanner.Extend(s.Size)
	b := r.ahead
	if b.Count > 0 && r.scanner.Admit != nil {
		// A caller that admits nothing expects no records, and would free their buffer.
		if err := r.scanner.Admit(b.Header); err != nil {
			return Chunk{}, err
		}
	}
	r.ahead = block.Block{}
	if b.Count == 0 {
		var err error
		b, err = r.scanner.Next(first)
		if errors.Is(err, io.EOF) || err == nil && b.Last() > s.Last {
			return lose(s.Last, s.Size, "the end of the segment is damaged or cut off")
		}
		if err != nil {
			return Chunk{}, err
		}
	}
	if b.First > first {
		r.ahead = b
		return lose(b.First-1, b.Offset, "a block fails its checksum")
	}
	r.goodEnd = b.Offset
	r.buffers.isLarge = b.RawSize > 2<<20
	records, err := r.buffers.unpacker.Unpack(b)
	if err != nil {
		return lose(b.Last(), b.End(), "a block cannot be unpacked: "+err.Error())
	}
	for range first - b.First {
		records.Next()
	}
	r.goodEnd = b.End()
	return Chunk{After: Position{s.Number, s.Run, first - 1}, Records: records}, nil
}
