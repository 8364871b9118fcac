package wab

import (
	"errors"
	"io"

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

// gapBefore returns the records that are missing between a position and the next
// segment of the same run, if there are any.
func gapBefore(s Segment, from Position) (Chunk, bool) {
	if from.Run != s.Run || from.Seq+1 >= s.First {
		return Chunk{}, false
	}
	return lostChunk(s, from.Seq+1, s.First-1, "the segment before this one is missing"), true
}

// segmentReader reads the blocks of one file, and judges what is missing between
// them. The server and the commands both use it, and so agree on what is damage.
type segmentReader struct {
	scanner  block.Scanner
	unpacker block.Unpacker
	goodEnd  int64       // where the last good block ended
	ahead    block.Block // found past a gap, which was returned first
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
	r.scanner.Extend(s.Size)
	b := r.ahead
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
	records, err := r.unpacker.Unpack(b)
	if err != nil {
		return lose(b.Last(), b.End(), "a block cannot be unpacked: "+err.Error())
	}
	for range first - b.First {
		records.Next()
	}
	r.goodEnd = b.End()
	return Chunk{After: Position{s.Number, s.Run, first - 1}, Records: records}, nil
}
