// Package cursor saves how far a sink has come in one shard.
package cursor

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// State is what a cursor holds.
type State struct {
	wab.Position
	// Pending has the last sequence number of each batch that may have been sent, in
	// order. The first starts just past the position, and each other where the one
	// before it ends. It is never changed in place.
	Pending []uint64
}

// Equal reports whether two states are the same.
func (s State) Equal(other State) bool {
	return s.Position == other.Position && slices.Equal(s.Pending, other.Pending)
}

// From returns the state at a later position, with what is pending past it.
func (s State) From(p wab.Position) State {
	later, _ := slices.BinarySearch(s.Pending, p.Seq+1)
	if p.Run != s.Run || later == len(s.Pending) {
		return State{Position: p}
	}
	return State{p, s.Pending[later:]}
}

// EndingAt returns the state in which pending batches also end at these sequence
// numbers, as far as they are past the position.
func (s State) EndingAt(ends ...uint64) State {
	s.Pending = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Pending, ends))))
	return s.From(s.Position)
}

// FirstPending returns where the first pending batch ends, or 0.
func (s State) FirstPending() uint64 {
	if len(s.Pending) == 0 {
		return 0
	}
	return s.Pending[0]
}

// IsSplitBy reports whether a position lies inside a pending batch. Were the
// cursor moved there, the rest would be sent under another key, and could be
// stored twice.
func (s State) IsSplitBy(p wab.Position) bool {
	return len(s.From(p).Pending) > 0 && !slices.Contains(s.Pending, p.Seq)
}

var errNoSlot = errors.New("the file holds no sound slot")

const (
	// Version 2 adds the pending batches after the first. It is written only when
	// there are any, so that an older release opens whatever it can deliver rightly.
	version    = 2
	magic      = "PSCU"
	slotSize   = 64
	slotStride = 512 // a sector each
	fileSize   = slotStride + slotSize

	atCRC        = 4
	atVersion    = 8
	atRun        = 14
	atGeneration = 24
	atSegment    = 32
	atSeq        = 40
	atPending    = 48
	atLaterCount = 56
	atLaterCRC   = 60

	lengthSize = 4
	maxLater   = (slotStride - slotSize) / lengthSize
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// slot is one of a file's two copies. The higher generation counts.
type slot struct {
	State
	generation uint64
}

// encode returns how many bytes it took.
func (s slot) encode(b []byte) (size int) {
	clear(b[:slotSize])
	copy(b, magic)
	b[atVersion] = 1
	copy(b[atRun:], s.Run[:])
	le.PutUint64(b[atGeneration:], s.generation)
	le.PutUint64(b[atSegment:], s.Segment)
	le.PutUint64(b[atSeq:], s.Seq)
	le.PutUint64(b[atPending:], s.FirstPending())
	later := b[slotSize:slotSize]
	for i := 1; i < min(len(s.Pending), 1+maxLater); i++ {
		later = le.AppendUint32(later, uint32(s.Pending[i]-s.Pending[i-1]))
	}
	if len(later) > 0 {
		b[atVersion], b[atLaterCount] = version, byte(len(later)/lengthSize)
		le.PutUint32(b[atLaterCRC:], crc32.Checksum(later, castagnoli))
	}
	le.PutUint32(b[atCRC:], crc32.Checksum(b[atVersion:slotSize], castagnoli))
	return slotSize + len(later)
}

// decodePending takes the content from a sound slot on.
func decodePending(b []byte) (pending []uint64, sound bool) {
	if first := le.Uint64(b[atPending:]); first > 0 {
		pending = []uint64{first}
	}
	if b[atVersion] == 1 {
		return pending, true
	}
	end := slotSize + lengthSize*int(b[atLaterCount])
	if pending == nil || end > min(len(b), slotStride) || crc32.Checksum(b[slotSize:end], castagnoli) != le.Uint32(b[atLaterCRC:]) {
		return nil, false
	}
	for length := range slices.Chunk(b[slotSize:end], lengthSize) {
		pending = append(pending, pending[len(pending)-1]+uint64(le.Uint32(length)))
	}
	return pending, true
}

// decode returns the newest sound slot of a file's content, and its index.
func decode(content []byte) (newest slot, index int, err error) {
	err = errNoSlot
	for i := 0; i < 2 && len(content) >= i*slotStride+slotSize; i++ {
		b := content[i*slotStride:][:slotSize]
		if string(b[:len(magic)]) != magic || crc32.Checksum(b[atVersion:], castagnoli) != le.Uint32(b[atCRC:]) {
			continue
		}
		if b[atVersion] < 1 || b[atVersion] > version {
			return slot{}, 0, &block.VersionError{Version: int(b[atVersion])}
		}
		pending, sound := decodePending(content[i*slotStride:])
		if generation := le.Uint64(b[atGeneration:]); sound && (err != nil || generation > newest.generation) {
			position := wab.Position{Segment: le.Uint64(b[atSegment:]), Run: sinksdk.Run(b[atRun:]), Seq: le.Uint64(b[atSeq:])}
			newest, index, err = slot{State{position, pending}, generation}, i, nil
		}
	}
	return newest, index, err
}
