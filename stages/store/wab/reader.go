package wab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/penstock-buffer/penstock/codecs/block"
	"github.com/penstock-buffer/penstock/platform/disk"
)

// Reader follows a log up to its synced position. It holds at most one file
// open, and one goroutine owns it.
type Reader struct {
	log      *Log
	position Position

	entry   *entry // the open segment, or nil
	file    disk.File
	segment segmentReader
}

// NewReader returns a reader of all that is past a position.
func (l *Log) NewReader(position Position) *Reader {
	return &Reader{log: l, position: position, segment: segmentReader{pool: cmp.Or(l.Buffers, new(Buffers))}}
}

// Notify has the log signal, without ever blocking, whenever there is more to
// read, until Close.
func (r *Reader) Notify(wake chan<- struct{}) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	r.log.watchers[r] = wake
}

var errNotAdmitted = errors.New("the block was not admitted")

// Admit has the reader ask before it takes a block into memory. If the answer is
// no, Next finds nothing for now.
func (r *Reader) Admit(admit func(block.Header) bool) {
	r.segment.scanner.Admit = func(h block.Header) error {
		if !admit(h) {
			return errNotAdmitted
		}
		return nil
	}
}

// Rest lets go of the reader's buffers, and so of the last chunk's records.
func (r *Reader) Rest() { r.segment.rest() }

// Seek has the reader go on from another position.
func (r *Reader) Seek(position Position) {
	if position.IsPast(r.position) || r.position.IsPast(position) {
		r.closeFile()
		r.position = position
	}
}

// Next returns the next chunk, or false if there is none yet. Damage has been
// reported by the time it is returned. After an error the call can be repeated,
// and nothing was skipped.
func (r *Reader) Next() (Chunk, bool, error) {
	r.log.mu.Lock()
	e := r.log.firstAfter(r.position)
	var seen entry // a copy, which can be read without the lock
	if e != nil {
		seen = *e
	}
	r.log.mu.Unlock()
	if e != r.entry {
		r.closeFile()
	}
	if seen.unreadable != nil {
		return Chunk{}, false, r.log.unreadableError(seen.unreadable, seen.Number)
	}
	if e == nil || r.position.Remaining(seen.Segment) == 0 {
		return Chunk{}, false, nil
	}
	chunk, err := r.read(e, seen)
	if errors.Is(err, errNotAdmitted) {
		return Chunk{}, false, nil
	}
	if err != nil {
		r.closeFile() // a fresh open may succeed where this handle never will
		if errors.Is(err, syscall.EIO) {
			r.taint(e) // if an operator gives it up, no new record may go into it
		}
		return Chunk{}, false, r.log.unreadableError(err, seen.Number)
	}
	if chunk.Lost > 0 {
		r.report(seen, chunk)
	}
	r.position = chunk.next()
	return chunk, true, nil
}

func (r *Reader) read(e *entry, seen entry) (Chunk, error) {
	if gap, found := gapBefore(seen.Segment, r.position); found {
		return gap, nil
	}
	first := r.position.Next(seen.Segment)
	if r.entry == nil {
		err := r.open(e, seen)
		if errors.Is(err, fs.ErrNotExist) && r.wasRemoved(seen) {
			return lostChunk(seen.Segment, first, seen.Last, "the file was removed"), nil
		}
		if err != nil {
			return Chunk{}, err
		}
	}
	chunk, err := r.segment.read(seen.Segment, first)
	if err != nil {
		return Chunk{}, fmt.Errorf("%s: %w", r.log.path(seen.name), err)
	}
	return chunk, nil
}

func (r *Reader) open(e *entry, seen entry) error {
	file, err := openTolerant(r.log.FS, r.log.path(seen.name), disk.ReadOnly)
	if err != nil {
		return err
	}
	limit := seen.Size
	if seen.Sealed {
		// Compaction may have replaced the file since the index was read.
		if limit, err = file.Size(); err != nil {
			_ = file.Close()
			return err
		}
	}
	r.entry, r.file = e, file
	r.segment.reset(file, seen.Segment, limit)
	return nil
}

// wasRemoved tells a segment that is gone from one that was renamed just now.
func (r *Reader) wasRemoved(seen entry) bool {
	listed, err := List(r.log.FS, r.log.Dir)
	_, found := findSegment(listed, seen.Number)
	return err == nil && seen.Sealed && !found
}

func (r *Reader) report(seen entry, lost Chunk) {
	evidence := io.NewSectionReader(strings.NewReader(""), 0, 0)
	if r.entry != nil {
		evidence = io.NewSectionReader(r.file, lost.start, lost.end-lost.start)
		r.taint(r.entry)
	}
	r.log.Report(lost.damage(r.log.path(seen.name)), evidence)
}

func (r *Reader) closeFile() {
	if r.entry != nil {
		_ = r.file.Close()
		r.entry, r.file, r.segment.ahead = nil, nil, block.Block{}
	}
}

// Close closes the open segment, and ends Notify. The reader can still be used.
func (r *Reader) Close() {
	r.closeFile()
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	delete(r.log.watchers, r)
}

func (r *Reader) taint(e *entry) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	e.tainted = true
}
