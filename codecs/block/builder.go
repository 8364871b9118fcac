package block

import (
	"encoding/binary"
	"slices"

	"github.com/penstock-buffer/penstock/codecs/compression"
)

// LengthSize is the length prefix of each record in a body.
const LengthSize = 4

// keptBuffer is the most that an emptied buffer keeps, so that one huge record
// does not pin its memory.
const keptBuffer = 3 << 20

// padRoom follows a packed block, so that a writer can pad it without a copy.
const padRoom = 4096

func emptied(buffer []byte) []byte {
	if cap(buffer) > keptBuffer {
		return nil
	}
	return buffer[:0]
}

// AppendRecord appends a record in the encoding of a body, which is also that
// of a PushBatch.
func AppendRecord(body, record []byte) []byte {
	return append(le.AppendUint32(body, uint32(len(record))), record...)
}

// Builder gathers records that share a receive time, and packs them into a
// block. Its zero value is empty.
type Builder struct {
	// raw starts with room for the header, so an uncompressed block needs no copy.
	raw, packed []byte
	count       int
}

// Add adds one record.
func (b *Builder) Add(record []byte) {
	b.raw = AppendRecord(b.withRoom(LengthSize+len(record)), record)
	b.count++
}

// AddEncoded adds count records that are already encoded as by AppendRecord.
func (b *Builder) AddEncoded(records []byte, count int) {
	b.raw = append(b.withRoom(len(records)), records...)
	b.count += count
}

// TakeEncoded is AddEncoded for records whose memory the caller gives up. If they
// are huge, and have the spare capacity for what the builder holds, it moves in
// with them instead of making a copy.
func (b *Builder) TakeEncoded(records []byte, count int) {
	held := b.withRoom(0)
	if len(records) <= keptBuffer || cap(records)-len(records) < len(held)+padRoom {
		b.AddEncoded(records, count)
		return
	}
	b.raw = slices.Insert(records, 0, held...)
	b.count += count
}

// withRoom leaves room for the padding too, or Pack would copy a huge record again.
func (b *Builder) withRoom(size int) []byte {
	return slices.Grow(b.raw, HeaderSize+size+padRoom)[:max(len(b.raw), HeaderSize)]
}

// Count returns the number of records.
func (b *Builder) Count() int { return b.count }

// Body returns the encoded records.
func (b *Builder) Body() []byte { return b.raw[min(HeaderSize, len(b.raw)):] }

// PayloadSize returns the bytes of the records themselves.
func (b *Builder) PayloadSize() int { return len(b.Body()) - b.count*LengthSize }

// Reset empties the builder, and ends the life of the block that Pack returned.
func (b *Builder) Reset() { b.raw, b.packed, b.count = emptied(b.raw), emptied(b.packed), 0 }

// Pack returns the block, which still needs Finish, and the codec it ended up
// with: a body that does not shrink is stored raw.
func (b *Builder) Pack(encoder *compression.Encoder, method compression.Method, micros int64) ([]byte, compression.Codec) {
	return b.pack(encoder, method, Header{Time: micros})
}

func (b *Builder) pack(encoder *compression.Encoder, method compression.Method, h Header) ([]byte, compression.Codec) {
	b.raw = slices.Grow(b.raw, padRoom)
	block := b.raw
	h.Count, h.RawSize = b.count, len(b.Body())
	if method.Codec != compression.None {
		var shrank bool
		b.packed, shrank = encoder.Append(append(b.packed[:0], b.raw[:HeaderSize]...), b.Body(), method)
		if shrank {
			b.packed = slices.Grow(b.packed, padRoom)
			block, h.Codec = b.packed, method.Codec
		}
	}
	describe(block, h)
	return block, h.Codec
}

// Merger gathers records with their own receive times into a compacted block.
// Its zero value is empty.
type Merger struct {
	records, whole Builder
	table          []byte // for each span of equal times: its count, and the step from the span before
	span           int
	first, last    int64
	step           int64
}

// Add adds one record, received at that Unix microsecond.
func (m *Merger) Add(record []byte, micros int64) {
	switch {
	case m.records.count == 0:
		m.first, m.last, m.step = micros, micros, 0
	case micros != m.last:
		m.endSpan()
		m.last, m.step = micros, micros-m.last
	}
	m.span++
	m.records.Add(record)
}

func (m *Merger) endSpan() {
	m.table = binary.AppendVarint(binary.AppendUvarint(m.table, uint64(m.span)), m.step)
	m.span = 0
}

// Count returns the number of records.
func (m *Merger) Count() int { return m.records.count }

// Size returns about the length of the body before compression.
func (m *Merger) Size() int { return len(m.records.raw) + len(m.table) }

// Pack empties the merger into a block, which still needs Finish and is valid
// until the next Pack.
func (m *Merger) Pack(encoder *compression.Encoder, method compression.Method) []byte {
	m.endSpan()
	m.whole.Reset()
	m.whole.raw = AppendRecord(m.whole.withRoom(0), m.table)
	m.whole.AddEncoded(m.records.Body(), m.records.count)
	m.records.Reset()
	m.table = m.table[:0]
	block, _ := m.whole.pack(encoder, method, Header{Compacted: true, Time: m.first})
	return block
}
