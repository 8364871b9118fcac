// Package recordline spells records one a line, for the sinks that store or send
// them so.
package recordline

import (
	"bytes"
	"fmt"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// Format is json, an object with id, time and payload, or lines, the bare
// record. Its zero value is json.
type Format struct{ Bare bool }

// ParseFormat reads the option format.
func ParseFormat(name string) (Format, error) {
	if name != "json" && name != "lines" {
		return Format{}, fmt.Errorf("format: %q is neither json nor lines", name)
	}
	return Format{Bare: name == "lines"}, nil
}

// Check rejects the records, from an index on, that the format cannot hold.
func (f Format) Check(records []sinksdk.Record, from int) error {
	if !f.Bare {
		return nil
	}
	err := RejectLineFeeds(records, from, "lines")
	if err == nil {
		return nil
	}
	// These are all of them, so the writes that follow need not be smaller.
	reasons := map[int]error{}
	for _, index := range sinksdk.Classify(err).Indexes {
		reasons[index] = err
	}
	return sinksdk.RejectEach(reasons)
}

// RejectLineFeeds rejects the records, from an index on, that a bare format of
// that name would cut in two.
func RejectLineFeeds(records []sinksdk.Record, from int, format string) error {
	var rejected []int
	for i := from; i < len(records); i++ {
		if bytes.IndexByte(records[i].Payload, '\n') >= 0 {
			rejected = append(rejected, i)
		}
	}
	if rejected == nil {
		return nil
	}
	return sinksdk.Reject(fmt.Errorf("the record contains a line feed, which format=%s cannot hold", format), rejected...)
}
