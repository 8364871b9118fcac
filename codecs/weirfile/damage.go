package weirfile

import "io"

// cheapRecord is the length up to which the search checks every candidate.
const cheapRecord = 64 << 10

// searchBudget bounds the bytes that searches may checksum in one segment.
// Without it, noise full of plausible lengths would take quadratic time.
func searchBudget(size int64) int64 { return 256<<20 + 16*size }

// pass deals with an offset that holds no sound record: the end of the
// segment, a torn tail or damage. It returns io.EOF or what Next is to report.
func (r *Reader) pass(flaw string) error {
	start := r.offset
	// An active segment has a trailer too if weir stopped before renaming it.
	if start == r.file.size-trailerSize {
		trailer, err := r.file.at(start, trailerSize)
		if err != nil {
			return err
		}
		if le.Uint32(trailer) == 0 {
			return r.endAt(trailer)
		}
	}
	next, err := r.search(start)
	if err != nil {
		return err
	}
	switch {
	case next < r.file.size:
	case r.searchBudget < 0:
		r.ended, flaw = true, flaw+", and the rest is too garbled to search"
	case r.sealed:
		r.ended = true
	default:
		r.ended, r.torn = true, next-start
		return io.EOF
	}
	r.offset, r.skipped = next, true
	return &DamageError{start, next - start, flaw}
}

func (r *Reader) endAt(trailer []byte) error {
	r.ended = true
	agrees := le.Uint64(trailer[4:]) == r.count && le.Uint64(trailer[12:]) == r.storedBytes && le.Uint32(trailer[20:]) == r.crc
	switch {
	case agrees || r.skipped:
	case r.sealed:
		return &DamageError{r.offset, trailerSize, "the footer's count, size or CRC disagrees with the file"}
	default:
		r.torn = trailerSize
	}
	return io.EOF
}

// search returns the offset of the first sound record after a bad one, or the
// size of the file.
func (r *Reader) search(bad int64) (int64, error) {
	candidates := view{source: r.file.source, size: r.file.size}
	// If the bad record's length is intact it is the best guide, and it passes
	// over any payload that itself looks like a record.
	if end, flaw, err := r.endOf(&r.file, bad); err != nil {
		return 0, err
	} else if flaw == "" {
		if sound, err := r.soundAt(&candidates, end); sound || err != nil {
			return end, err
		}
	}
	for offset := bad + 1; offset < r.file.size && r.searchBudget >= 0; offset++ {
		if sound, err := r.soundAt(&candidates, offset); sound || err != nil {
			return offset, err
		}
	}
	return r.file.size, nil
}

func (r *Reader) soundAt(v *view, offset int64) (bool, error) {
	end, flaw, err := r.endOf(v, offset)
	if flaw != "" || err != nil {
		return false, err
	}
	// One random length in 256 is plausible, at megabytes to check. So a long
	// candidate must also be followed by a length within the limit.
	if end-offset > cheapRecord && end+4 <= v.size {
		var following [4]byte
		if err := v.readAt(following[:], end); err != nil || le.Uint32(following[:]) > uint32(r.maxStored) {
			return false, err
		}
	}
	r.searchBudget -= end - offset
	_, flaw, err = r.recordAt(v, offset)
	return flaw == "" && err == nil, err
}
