package sim

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// This file reads the data folder as docs/disk-format.md describes it. It shares no
// code with recovery, so a fault there cannot hide itself from the audit.

const (
	cursorSuffix = ".cursor"
	letterSuffix = ".dead"
	spareSuffix  = ".spare"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// paths lists the files below a folder whose names end in that way, in order.
func (w *world) paths(dir, suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.disk.Files(dir))), func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

// content returns nothing for a file that is missing.
func (w *world) content(path string) []byte {
	content, _ := w.disk.ReadFile(path)
	return content
}

// segmentFile is a segment as it lies on the disk.
type segmentFile struct {
	sealed  bool
	last    uint64 // once sealed
	content []byte
}

func parseSegmentName(path string) (file segmentFile) {
	if fields := strings.Split(strings.TrimSuffix(filepath.Base(path), segmentSuffix), "-"); len(fields) == 4 {
		file.sealed = true
		file.last, _ = strconv.ParseUint(fields[3], 16, 64)
	}
	return file
}

// readSegments is called with mu held.
func (w *world) readSegments() map[*segment]segmentFile {
	files := map[*segment]segmentFile{}
	for _, path := range w.paths(layout.Dir, segmentSuffix) {
		file := parseSegmentName(path)
		file.content = w.content(path)
		files[w.history.segmentAt(path)] = file
	}
	return files
}

// position is what a cursor says. Its zero value has passed nothing.
type position struct {
	segment uint64
	run     sinksdk.Run
	seq     uint64
}

func (p position) hasPassed(r *record) bool {
	return r.block.segment.number < p.segment || r.id.Run() == p.run && r.id.Seq() <= p.seq
}

// savedCursor also has the last sequence number of each pending batch.
type savedCursor struct {
	position
	pending []uint64
}

func (c savedCursor) isPending(r idRange) bool {
	ends := append([]uint64{c.seq}, c.pending...)
	at := slices.Index(ends, r.last.Seq())
	return c.run == r.first.Run() && at > 0 && ends[at-1]+1 == r.first.Seq()
}

func parseCursor(content []byte) (newest savedCursor, isSound bool) {
	const slotSize, slotStride = 64, 512
	var generation uint64
	for at := 0; at+slotSize <= len(content); at += slotStride {
		slot, later := content[at:at+slotSize], content[at+slotSize:]
		later = later[:min(len(later), 4*int(slot[56]))]
		if string(slot[:4]) != "PSCU" || le.Uint32(slot[4:]) != crc32.Checksum(slot[8:], castagnoli) ||
			le.Uint32(slot[60:]) != crc32.Checksum(later, castagnoli) || le.Uint64(slot[24:]) < generation {
			continue
		}
		newest, isSound = savedCursor{position: position{le.Uint64(slot[32:]), sinksdk.Run(slot[14:24]), le.Uint64(slot[40:])}}, true
		generation = le.Uint64(slot[24:])
		if end := le.Uint64(slot[48:]); end > 0 {
			newest.pending = []uint64{end}
			for length := range slices.Chunk(later, 4) {
				end += uint64(le.Uint32(length))
				newest.pending = append(newest.pending, end)
			}
		}
	}
	return newest, isSound
}

// letter is a dead letter whose checksums pass.
type letter struct {
	id              sinksdk.ID
	requeued        bool
	rejectedAt      time.Time
	reason, payload []byte
	offset, end     int64
}

func parseLetters(path string, content []byte) (letters []letter) {
	const headerSize = 68
	number, _ := strconv.ParseUint(strings.TrimSuffix(filepath.Base(path), letterSuffix), 10, 64)
	seed := crc32.Checksum(le.AppendUint64(nil, number), castagnoli)
	for at := 0; at+headerSize <= len(content); at++ {
		b := content[at:]
		if string(b[:4]) != "PSDL" || le.Uint32(b[4:]) != crc32.Update(seed, castagnoli, b[8:headerSize]) {
			continue
		}
		reasonEnd := headerSize + int(le.Uint16(b[10:]))
		size := reasonEnd + int(le.Uint32(b[12:]))
		if size > len(b) || le.Uint32(b[64:]) != crc32.Update(seed, castagnoli, b[headerSize:size]) {
			continue
		}
		letters = append(letters, letter{
			id: sinksdk.ID(b[16:32]), requeued: sinksdk.ID(b[32:48]) != sinksdk.ID{}, rejectedAt: time.UnixMicro(int64(le.Uint64(b[56:]))),
			reason: b[headerSize:reasonEnd], payload: b[reasonEnd:size], offset: int64(at), end: int64(at + size),
		})
		at += size - 1
	}
	return letters
}

func (w *world) readLetters(d *destination) (letters []letter) {
	for _, path := range w.paths(layout.DeadLetters(d.name), letterSuffix) {
		letters = append(letters, parseLetters(path, w.content(path))...)
	}
	return letters
}
