package weirfile

import (
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Reader reads the records of one segment, in memory that follows its largest
// record. It starts no goroutine and needs no closing.
type Reader struct {
	file      view
	sealed    bool
	maxStored int
	decoder   *zstd.Decoder // nil unless records are compressed
	unpacked  []byte

	created      int64
	offset       int64
	ended        bool
	torn         int64
	searchBudget int64

	// What the footer must say, unless bytes were skipped.
	count, storedBytes uint64
	crc                uint32
	skipped            bool
}

// NewReader checks the header of a segment of that size. A segment is sealed if
// its name ends in .sealed, and otherwise active. A *DamageError means that no
// record of it can be read.
func NewReader(file io.ReaderAt, size int64, sealed bool) (*Reader, error) {
	r := &Reader{
		file: view{source: file, size: size}, sealed: sealed, maxStored: maxRecord,
		offset: headerSize, searchBudget: searchBudget(size),
	}
	if !sealed {
		// A crash can leave a new segment without its header.
		blank, err := r.file.allZeros()
		if err != nil {
			return nil, err
		}
		if blank || size < headerSize {
			r.ended, r.torn = true, size
			return r, nil
		}
	}
	if size < headerSize {
		return nil, &DamageError{0, size, "the sealed segment is too short for its header"}
	}
	header, err := r.file.at(0, headerSize)
	if err != nil {
		return nil, err
	}
	if string(header[:len(segmentMagic)]) != segmentMagic {
		return nil, &DamageError{0, size, "not a weir segment: it does not start with " + segmentMagic}
	}
	r.crc, r.created = crc32.ChecksumIEEE(header), int64(le.Uint64(header[atCreated:]))
	compressed, err := checkHeader(header)
	if compressed {
		r.maxStored = maxZstdRecord
		r.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxRecord))
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Next returns the next record, which is valid until the next call, or io.EOF.
// After a *DamageError, call it again for the records behind the damage. Any
// other error is a failure to read the file.
func (r *Reader) Next() ([]byte, error) {
	if r.ended {
		return nil, io.EOF
	}
	framed, flaw, err := r.recordAt(&r.file, r.offset)
	switch {
	case err != nil:
		return nil, err
	case flaw != "":
		return nil, r.pass(flaw)
	}
	start, stored := r.offset, framed[recordPrefix:]
	r.offset += int64(len(framed))
	r.count, r.storedBytes = r.count+1, r.storedBytes+uint64(len(stored))
	r.crc = crc32.Update(r.crc, crc32.IEEETable, framed)
	if r.decoder == nil {
		return stored, nil
	}
	// The decoder refuses a declared size over its limit before it allocates,
	// and stops at the limit when none is declared.
	r.unpacked, err = r.decoder.DecodeAll(stored, r.unpacked[:0])
	switch {
	case err != nil:
		return nil, &DamageError{start, r.offset - start, "the record cannot be unpacked: " + err.Error()}
	case len(r.unpacked) == 0:
		return nil, &DamageError{start, r.offset - start, "the record unpacks to nothing"}
	}
	return r.unpacked, nil
}

// Created returns when weir began the segment, in Unix nanoseconds.
func (r *Reader) Created() int64 { return r.created }

// Offset returns where the record that Next has just returned ends. It stays
// the same when the segment grows or is sealed.
func (r *Reader) Offset() int64 { return r.offset }

// TornBytes returns, after io.EOF, the length of an active segment's tail that
// held no sound record. A crash leaves such a tail; it is not damage, though
// damage to the very last record looks the same.
func (r *Reader) TornBytes() int64 { return r.torn }

// recordAt returns the sound record at an offset, with its prefix, or else
// what is wrong there.
func (r *Reader) recordAt(v *view, offset int64) (framed []byte, flaw string, err error) {
	end, flaw, err := r.endOf(v, offset)
	if flaw != "" || err != nil {
		return nil, flaw, err
	}
	if framed, err = v.at(offset, int(end-offset)); err != nil {
		return nil, "", err
	}
	if crc32.ChecksumIEEE(framed[recordPrefix:]) != le.Uint32(framed[4:]) {
		return nil, "a record fails its CRC", nil
	}
	return framed, "", nil
}

// endOf returns where a record at the offset would end, or why there can be none.
func (r *Reader) endOf(v *view, offset int64) (end int64, flaw string, err error) {
	if v.size-offset < recordPrefix {
		return 0, "the file ends early", nil
	}
	prefix, err := v.at(offset, recordPrefix)
	if err != nil {
		return 0, "", err
	}
	length := int64(le.Uint32(prefix))
	switch {
	case length == 0:
		flaw = "a record's length is zero"
	case length > int64(r.maxStored):
		flaw = "a record's length is over the limit"
	case length > v.size-offset-recordPrefix:
		flaw = "a record runs past the end of the file"
	}
	return offset + recordPrefix + length, flaw, nil
}
