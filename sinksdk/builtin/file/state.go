package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// The state file has two slots, each of them, little-endian:
//
//	CRC-32C of the rest | length of what follows | slotHeader | marks
//
// The CRC, the length and the version keep their places for good.
//
// Two parts are optional, and lie where a reader that does not know them never
// looks. Each is tied to a checksum of the slot, so one that is stale is ignored.
//
//	after a slot's marks:  CRC-32C, continued from the slot's | tornAppends
//	after both slots:      the pending append's page checksums, each XOR its CRC
const (
	stateName    = "state"
	stateVersion = 1
	slotSize     = 16 << 10
	slotPrefix   = 8
)

type slotHeader struct {
	Version    uint32
	Generation uint64
	Pending    intent
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stateFile keeps the marks, and the append that may be unfinished.
//
// It is written in place, so that saving needs no free space. The slot that was
// synced last is never the one being changed, so a torn write leaves it whole.
type stateFile struct {
	pending intent
	marks   marks
	torn    tornAppends
	// lost says that neither slot could be read.
	lost bool

	file       *os.File
	opened     os.FileInfo
	flush      flushFunc
	generation uint64
	spare      int
	slot       []byte
}

// openState reads the state. If this sink had one open before, and the file is
// now missing or older than that, it saves what it remembers.
func openState(dir string, flush flushFunc, before *stateFile) (_ *stateFile, err error) {
	path := filepath.Join(dir, stateName)
	defer func() {
		// The server frees its last reserve for a full disk under the state's path,
		// and the call that failed may have named a folder above it.
		if errors.Is(err, syscall.ENOSPC) {
			err = &fs.PathError{Op: "save", Path: path, Err: syscall.ENOSPC}
		}
	}()
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &stateFile{file: file, flush: flush, lost: true}
	if err = s.load(); err == nil && before != nil && before.generation > s.generation {
		s.lost, s.generation, s.pending, s.marks, s.torn = false, before.generation, before.pending, before.marks, before.torn
		err = s.save()
	}
	if err == nil {
		err = flush.folders(path)
	}
	if err == nil {
		s.opened, err = file.Stat()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func (s *stateFile) load() error {
	content := make([]byte, 2*slotSize)
	if _, err := s.file.ReadAt(content, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for index := range 2 {
		if err := s.adopt(index, content[index*slotSize:][:slotSize]); err != nil {
			return fmt.Errorf("%s: %w", s.file.Name(), err)
		}
	}
	// What was read may exist only in the page cache, even as clean pages after
	// a failed sync. Writing it back also claims the space of both slots.
	if _, err := s.file.WriteAt(content, 0); err != nil {
		return err
	}
	return s.flush(s.file)
}

// adopt takes a slot's content if it is whole and the newest so far.
func (s *stateFile) adopt(index int, slot []byte) error {
	length := binary.LittleEndian.Uint32(slot[4:])
	if length < 4 || length > slotSize-slotPrefix || binary.LittleEndian.Uint32(slot) != crc32.Checksum(slot[4:slotPrefix+length], castagnoli) {
		return nil
	}
	body := slot[slotPrefix:][:length]
	if version := binary.LittleEndian.Uint32(body); version != stateVersion {
		return fmt.Errorf("format version %d is unknown to this version of Penstock", version)
	}
	var header slotHeader
	size, err := binary.Decode(body, binary.LittleEndian, &header)
	if err != nil || header.Generation <= s.generation {
		return err
	}
	s.lost, s.generation, s.pending, s.spare = false, header.Generation, header.Pending, 1-index
	s.torn = decodeTorn(slot[slotPrefix+length:], binary.LittleEndian.Uint32(slot))
	s.marks = make(marks, (len(body)-size)/len(sinksdk.ID{}))
	return binary.Read(bytes.NewReader(body[size:]), binary.LittleEndian, s.marks)
}

// begin makes an intent durable, along with the marks so far.
func (s *stateFile) begin(next plan) error {
	s.pending = next.intent
	s.torn.endBefore(next.intent)
	if next.Size > int64(len(next.Head)) {
		sums := make([]byte, 0, 4*len(next.sums))
		for _, sum := range next.sums {
			sums = binary.LittleEndian.AppendUint32(sums, sum^next.CRC)
		}
		// A full disk must not stop delivery, and recovery is safe without them.
		_, _ = s.file.WriteAt(sums, 2*slotSize)
	}
	return s.save()
}

// pageSums returns as many of the pending append's checksums as can be read.
func (s *stateFile) pageSums() (sums []uint32) {
	pages := (s.pending.Offset%pageSize + s.pending.Size + pageSize - 1) / pageSize
	stored, _ := io.ReadAll(io.NewSectionReader(s.file, 2*slotSize, 4*pages))
	for ; len(stored) >= 4; stored = stored[4:] {
		sums = append(sums, binary.LittleEndian.Uint32(stored)^s.pending.CRC)
	}
	return sums
}

// save makes the state durable.
func (s *stateFile) save() error {
	if err := s.writeSpare(); err != nil {
		return err
	}
	if err := s.flush(s.file); err != nil {
		return err
	}
	s.spare = 1 - s.spare
	return nil
}

// finish closes the intent. That needs no sync: if a power cut undoes it, the
// intent is settled again from what the output holds.
func (s *stateFile) finish(stored bool) error {
	if stored {
		s.marks.advance(s.pending.Last)
	}
	s.pending = intent{}
	return s.writeSpare()
}

func (s *stateFile) writeSpare() error {
	s.generation++
	var prefix [slotPrefix]byte
	slot, err := binary.Append(append(s.slot[:0], prefix[:]...), binary.LittleEndian, slotHeader{stateVersion, s.generation, s.pending})
	if err != nil {
		return err
	}
	for _, mark := range s.marks {
		slot = append(slot, mark[:]...)
	}
	binary.LittleEndian.PutUint32(slot[4:], uint32(len(slot)-slotPrefix))
	binary.LittleEndian.PutUint32(slot, crc32.Checksum(slot[4:], castagnoli))
	if slot, err = s.torn.appendTo(slot, binary.LittleEndian.Uint32(slot)); err != nil {
		return err
	}
	s.slot = slot
	_, err = s.file.WriteAt(slot, int64(s.spare*slotSize))
	return err
}
