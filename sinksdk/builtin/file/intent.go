package file

import (
	"bytes"
	"hash/crc32"
	"io"
	"os"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// intent describes an append before it is made, well enough to tell its bytes
// from anyone else's afterwards. Its zero value means that none is under way.
//
// The device is left out, because its number can change at a reboot.
type intent struct {
	Inode        uint64
	Offset, Size int64
	CRC          uint32
	Head         [64]byte
	Last         sinksdk.ID
}

// pageSize divides the file offsets at which a kill or a power cut ends a write.
const pageSize = 4096

// plan is an intent with a checksum for each page of the file that it touches.
// These identify a torn append without its records.
type plan struct {
	intent
	sums []uint32
}

func newPlan(output os.FileInfo, last sinksdk.ID) plan {
	return plan{intent: intent{Inode: inode(output), Offset: output.Size(), Last: last}, sums: make([]uint32, 0, 1024)}
}

// add extends the append.
func (p *plan) add(lines []byte) {
	copy(p.Head[min(p.Size, int64(len(p.Head))):], lines)
	p.CRC = crc32.Update(p.CRC, castagnoli, lines)
	for len(lines) > 0 {
		inPage := int((p.Offset + p.Size) % pageSize)
		if inPage == 0 || p.Size == 0 {
			p.sums = append(p.sums, 0)
		}
		size, sum := min(pageSize-inPage, len(lines)), &p.sums[len(p.sums)-1]
		*sum = crc32.Update(*sum, castagnoli, lines[:size])
		p.Size += int64(size)
		lines = lines[size:]
	}
}

// isComplete reports whether the file holds the whole append.
func (in intent) isComplete(file *os.File) (bool, error) {
	sum := crc32.New(castagnoli)
	size, err := io.Copy(sum, io.NewSectionReader(file, in.Offset, in.Size))
	return err == nil && size == in.Size && sum.Sum32() == in.CRC, err
}

// rewrite dirties a range's pages again. After a failed sync they can be
// clean without being on disk, and a second sync alone would skip them.
func rewrite(file *os.File, offset, size int64) error {
	_, err := io.Copy(io.NewOffsetWriter(file, offset), io.NewSectionReader(file, offset, size))
	return err
}

// isOwn reports whether the first bytes of the append's range are all known to
// be the sink's. A power cut can leave zeros in place of pages not yet synced.
func (in intent) isOwn(file *os.File, size int64, sums []uint32) (bool, error) {
	page := make([]byte, pageSize)
	if size <= int64(len(in.Head)) {
		_, err := file.ReadAt(page[:size], in.Offset)
		return err == nil && equalOrZero(page[:size], in.Head[:size]), err
	}
	at, end := in.Offset, in.Offset+size
	for _, sum := range sums {
		part := page[:min(pageSize-at%pageSize, end-at)]
		if _, err := file.ReadAt(part, at); err != nil {
			return false, err
		}
		if crc32.Checksum(part, castagnoli) != sum && bytes.Count(part, []byte{0}) < len(part) {
			return false, nil
		}
		at += int64(len(part))
	}
	return at == end, nil
}

func equalOrZero(found, written []byte) bool {
	for i, b := range found {
		if b != written[i] && b != 0 {
			return false
		}
	}
	return true
}

// cut removes a range if it is still the end of the file, and reports whether
// it was. Anything after it is another writer's.
func cut(file *os.File, offset, size int64) (bool, error) {
	info, err := file.Stat()
	if err != nil || info.Size() != offset+size {
		return false, err
	}
	return true, file.Truncate(offset)
}
