// Package cursor saves how far a sink has come in one shard.
package cursor

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// State is what a cursor holds.
type State struct {
	wab.Position
	// Pending is the last sequence number of a batch that starts just past
	// the position and may have been sent, or 0.
	Pending uint64
}

// IsSplitBy reports whether a position lies inside the pending batch. Were the
// cursor moved there, the rest would be sent under another key, and could be
// stored twice.
func (s State) IsSplitBy(p wab.Position) bool { return p.Run == s.Run && p.Seq < s.Pending }

var errNoSlot = errors.New("the file holds no sound slot")

const (
	version    = 1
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

func (s slot) encode(b []byte) {
	clear(b[:slotSize])
	copy(b, magic)
	b[atVersion] = version
	copy(b[atRun:], s.Run[:])
	le.PutUint64(b[atGeneration:], s.generation)
	le.PutUint64(b[atSegment:], s.Segment)
	le.PutUint64(b[atSeq:], s.Seq)
	le.PutUint64(b[atPending:], s.Pending)
	le.PutUint32(b[atCRC:], crc32.Checksum(b[atVersion:slotSize], castagnoli))
}

// decode returns the newest sound slot of a file's content, and its index.
func decode(content []byte) (newest slot, index int, err error) {
	err = errNoSlot
	for i := 0; i < 2 && len(content) >= i*slotStride+slotSize; i++ {
		b := content[i*slotStride:][:slotSize]
		if string(b[:len(magic)]) != magic || crc32.Checksum(b[atVersion:], castagnoli) != le.Uint32(b[atCRC:]) {
			continue
		}
		if b[atVersion] != version {
			return slot{}, 0, &block.VersionError{Version: int(b[atVersion])}
		}
		if generation := le.Uint64(b[atGeneration:]); err != nil || generation > newest.generation {
			position := wab.Position{Segment: le.Uint64(b[atSegment:]), Run: sinksdk.Run(b[atRun:]), Seq: le.Uint64(b[atSeq:])}
			newest, index, err = slot{State{position, le.Uint64(b[atPending:])}, generation}, i, nil
		}
	}
	return newest, index, err
}
