package sinksdk

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"
)

// Record is what a producer pushed.
type Record struct {
	ID ID
	// Time is when Penstock received the record, in UTC, to the microsecond.
	Time time.Time
	// Payload is never empty, and may be any bytes.
	Payload []byte
}

// Batch is one or more records of one run, consecutive unless the factory allows
// Gaps. Its memory is valid until Write returns.
type Batch struct{ Records []Record }

// Key names the batch by its run and both ends of its range. Different
// records never share a key. It holds only hex digits and hyphens, and the
// keys of a run sort in order.
func (b Batch) Key() string {
	if len(b.Records) == 0 {
		return ""
	}
	first, last := b.Records[0].ID, b.Records[len(b.Records)-1].ID
	return fmt.Sprintf("%s-%012x-%012x", first.Run(), first.Seq(), last.Seq())
}

// Run names an unbroken sequence of records: 32 bits of Unix time, then 48
// random bits.
type Run [10]byte

// ID returns the ID of the run's record with that sequence number.
func (r Run) ID(seq uint64) ID {
	var id ID
	binary.BigEndian.PutUint64(id[8:], seq)
	copy(id[:], r[:])
	return id
}

// String returns 20 hex digits.
func (r Run) String() string { return hex.EncodeToString(r[:]) }

// ID names one record for good: its run, then a 48-bit sequence number.
type ID [16]byte

// ParseID reads what ID.String wrote.
func ParseID(text string) (ID, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not a record ID of 32 hex digits", text)
	}
	return ID(raw), nil
}

// Run returns the run that the record belongs to.
func (id ID) Run() Run { return Run(id[:10]) }

// Seq returns the record's place in its run, from 1.
func (id ID) Seq() uint64 { return binary.BigEndian.Uint64(id[8:]) & (1<<48 - 1) }

// String returns 32 hex digits.
func (id ID) String() string { return hex.EncodeToString(id[:]) }
