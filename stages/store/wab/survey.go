package wab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk"
)

// Finding is a segment as recovery would leave it.
type Finding struct {
	// Segment is as named on disk.
	Segment Segment
	// Last is its last record, below Segment.First if it keeps none.
	Last uint64
	// End is the offset where its kept bytes end. From Unproven on, nothing shows
	// that they were synced, so recovery writes them again.
	End, Unproven int64
	// Unreadable is why an unsealed segment could not be judged, or nil.
	Unreadable error
}

// Survey reads a folder's unsealed segments and judges where each one ends. It
// changes nothing.
//
// A missing block is either damage, which must be reported, or the torn end of a
// write that was never acked as durable. Each block's header says how far the run
// was synced when it was written, and a seal says so for its whole segment. The
// highest such number tells the two apart. Take this unsealed segment:
//
//	block     A      B      C      D      E      F
//	records  1-10  11-20  21-30  31-40  41-50  51-60
//	synced     0     10     20     20     20     20
//	state    good   BAD    good   good   BAD    good
//
// C shows that the run was synced up to 20. So B was durable, and is damage: it
// stays in the segment's range, for a reader to report. Nothing shows that E was
// synced, so it is a torn write and ends the run. F goes with it, since it cannot
// have been synced before E. The finding is Last 40, End at the end of D, and
// Unproven at the start of C.
func Survey(fsys disk.FS, dir string) ([]Finding, error) {
	segments, err := List(fsys, dir)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for len(segments) > 0 {
		count := 1
		for count < len(segments) && segments[count].Run == segments[0].Run {
			count++
		}
		found, err := surveyRun(fsys, dir, segments[:count])
		if block.IsNewer(err) || errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for i := 0; err != nil && i < count; i++ {
			found = append(found, unjudged(segments[i]))
			if !segments[i].Sealed {
				found[i].Unreadable = err
			}
		}
		findings, segments = append(findings, found...), segments[count:]
	}
	return findings, nil
}

func unjudged(s Segment) Finding {
	return Finding{Segment: s, Last: s.Last, End: s.Size, Unproven: s.Size}
}

// blockRange is good blocks that follow each other without a gap, such as C and D
// in the example: their sequence numbers, and their offsets.
type blockRange struct {
	first, last uint64
	start, end  int64
}

func surveyRun(fsys disk.FS, dir string, segments []Segment) ([]Finding, error) {
	var synced uint64
	ranges := make([][]blockRange, len(segments))
	for i, segment := range segments {
		var shown uint64
		var err error
		switch {
		case !segment.Sealed:
			ranges[i], shown, err = scanRanges(fsys, dir, segment)
		case !segment.isEmpty(): // a failed sync seals empty ones, which prove nothing
			shown = segment.Last
		}
		if err != nil {
			return nil, err
		}
		synced = max(synced, shown)
	}

	findings := make([]Finding, len(segments))
	kept := segments[0].First - 1 // the last record of the run that is kept so far
	for i, segment := range segments {
		syncedHere := synced
		if i+1 < len(segments) {
			syncedHere = min(synced, segments[i+1].First-1)
		}
		// A write tears inside a file. A whole one that is gone was more likely deleted,
		// and the records after it may have been acked.
		if before := segments[max(0, i-1)]; before.Sealed && !before.isEmpty() && segment.Number > before.Number+1 {
			kept = segment.First - 1
		}
		findings[i] = unjudged(segment)
		if !segment.Sealed {
			findings[i] = judge(segment, ranges[i], max(kept, synced), syncedHere)
		}
		if findings[i].Last >= segment.First {
			kept = findings[i].Last
		}
	}
	return findings, nil
}

// judge keeps a segment's ranges up to the first gap past the record kept. Synced
// is the last of the segment's records that is known to have been synced.
func judge(segment Segment, ranges []blockRange, kept, synced uint64) Finding {
	finding := Finding{Segment: segment, Last: segment.First - 1}
	for _, r := range ranges {
		if r.first > kept+1 {
			break
		}
		kept = max(kept, r.last)
		finding.Last, finding.End = r.last, r.end
		if r.last <= synced {
			finding.Unproven = r.end
		} else if r.first <= synced+1 {
			finding.Unproven = r.start
		}
	}
	if synced > finding.Last {
		// The segment ends in damage, whose bytes are kept as evidence.
		finding.Last, finding.End, finding.Unproven = synced, segment.Size, segment.Size
	}
	return finding
}

// maxRangeBytes cuts long ranges. Unproven falls on the start of one, so this
// bounds how much recovery writes again needlessly.
const maxRangeBytes = 1 << 20

func scanRanges(fsys disk.FS, dir string, segment Segment) (ranges []blockRange, synced uint64, err error) {
	path := filepath.Join(dir, segment.Name())
	file, err := openTolerant(fsys, path, disk.ReadOnly)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = file.Close() }()
	var scanner block.Scanner
	scanner.Reset(file, segment.Seed(), segment.Size)
	for next := segment.First; ; {
		b, err := scanner.Next(next)
		if errors.Is(err, io.EOF) {
			return slices.Clip(ranges), scanner.Synced(), nil
		}
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", path, err)
		}
		if n := len(ranges) - 1; n >= 0 && b.First == next && b.End()-ranges[n].start <= maxRangeBytes {
			ranges[n].last, ranges[n].end = b.Last(), b.End()
		} else {
			ranges = append(ranges, blockRange{b.First, b.Last(), b.Offset, b.End()})
		}
		next = b.Last() + 1
	}
}
