package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/sinksdk/builtin/internal/recordline"
)

// tornAppend is a range of the output in which an interrupted append may be
// followed by another writer's bytes. Only its records can tell them apart, so
// it is remembered until they come again. With a size of zero it is unused.
type tornAppend struct {
	Inode        uint64
	Offset, Size int64
	Last         sinksdk.ID
}

// tornAppends has the latest first, and as many as fit a slot beside maxMarks.
type tornAppends [6]tornAppend

// add notes the first bytes of an append's range.
func (t *tornAppends) add(in intent, size int64) {
	torn := tornAppend{in.Inode, in.Offset, size, in.Last}
	if in.Head[0] == '\n' { // it ended a line that was there before
		torn.Offset++
		torn.Size--
	}
	others := slices.DeleteFunc(slices.Clone(t[:]), func(old tornAppend) bool { return old.Size <= 0 || old.Last.Run() == in.Last.Run() })
	*t = tornAppends{torn}
	copy(t[1:], others)
}

// endBefore keeps a new append's lines from being taken for a torn one's, in a
// file that has become shorter.
func (t *tornAppends) endBefore(next intent) {
	for i := range t {
		if t[i].Inode == next.Inode {
			t[i].Size = max(0, min(t[i].Size, next.Offset-t[i].Offset))
		}
	}
}

func (t *tornAppends) appendTo(slot []byte, slotCRC uint32) ([]byte, error) {
	if !slices.ContainsFunc(t[:], func(torn tornAppend) bool { return torn.Size > 0 }) {
		return slot, nil
	}
	body, err := binary.Append(nil, binary.LittleEndian, t)
	return append(binary.LittleEndian.AppendUint32(slot, crc32.Update(slotCRC, castagnoli, body)), body...), err
}

func decodeTorn(rest []byte, slotCRC uint32) (t tornAppends) {
	if end := 4 + binary.Size(t); len(rest) >= end && binary.LittleEndian.Uint32(rest) == crc32.Update(slotCRC, castagnoli, rest[4:end]) {
		_, _ = binary.Decode(rest[4:], binary.LittleEndian, &t) // its length was checked
	}
	return t
}

// reconcile compares records that are not marked with the torn append of their
// run, if there is one, and marks those whose whole lines it holds.
func (r *regularFile) reconcile(records []sinksdk.Record) error {
	index := slices.IndexFunc(r.state.torn[:], func(torn tornAppend) bool {
		return torn.Size > 0 && len(records) > 0 && torn.Last.Run() == records[0].ID.Run()
	})
	if index < 0 {
		return nil
	}
	torn, first := &r.state.torn[index], records[0].ID.Seq()
	path, err := findInode(r.path, torn.Inode)
	if err != nil {
		return err
	}
	var found match
	if path != "" && first <= torn.Last.Seq() {
		records = records[:countUpTo(records, torn.Last)]
		if found, err = r.keepWholeLines(path, *torn, records); err != nil {
			return err
		}
	}
	if found.lines > 0 {
		r.state.marks.advance(records[found.lines-1].ID)
	}
	torn.Offset += found.size
	torn.Size -= found.size
	if found.lines < len(records) {
		if !found.restIsOwn {
			r.warnOfChange(torn.Last)
		}
		*torn = tornAppend{}
	}
	return r.state.save()
}

// keepWholeLines makes the lines that match durable. It cuts what follows them
// only if that is the sink's own up to the end of the file.
func (r *regularFile) keepWholeLines(path string, torn tornAppend, records []sinksdk.Record) (found match, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return match{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if found, err = r.compare(file, torn, records); err != nil {
		return match{}, err
	}
	if found.restIsOwn {
		found.restIsOwn, err = cut(file, torn.Offset+found.size, torn.Size-found.size)
	}
	return found, errors.Join(err, rewrite(file, torn.Offset, found.size), r.flush(file))
}

// match is how far a torn append agrees with its records.
type match struct {
	// lines and size count the leading lines that are whole.
	lines int
	size  int64
	// restIsOwn says that the range holds no byte of another writer after them.
	restIsOwn bool
}

func (r *regularFile) compare(file *os.File, torn tornAppend, records []sinksdk.Record) (found match, err error) {
	section := io.NewSectionReader(file, torn.Offset, torn.Size)
	spelling, reading := recordline.NewPiece(), recordline.NewPiece()
	defer recordline.FreePiece(spelling)
	defer recordline.FreePiece(reading)
	var compared int64
	exact := true
	for lines := r.format.Lines(records); lines.More(); {
		piece := lines.Next(spelling)
		held := reading[:len(piece)]
		size, err := io.ReadFull(section, held)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return match{}, err
		}
		for line := range bytes.Lines(piece[:size]) {
			if !equalOrZero(held[:len(line)], line) {
				return found, nil
			}
			exact = exact && bytes.HasPrefix(held, line)
			held = held[len(line):]
			compared += int64(len(line))
			if exact && line[len(line)-1] == '\n' {
				found.lines++
				found.size = compared
			}
		}
		if size < len(piece) {
			break
		}
	}
	found.restIsOwn = compared == torn.Size
	return found, nil
}
