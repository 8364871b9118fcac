package file

import (
	"slices"
	"sort"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// maxMarks is far more than the runs that can be repeated after a crash, which
// is about one a shard.
const maxMarks = 1000

// marks holds the last ID written of each run, the least recently used first.
type marks []sinksdk.ID

// skip drops the leading records that are already written.
func (m marks) skip(records []sinksdk.Record) []sinksdk.Record {
	if len(records) == 0 {
		return nil
	}
	first := records[0].ID
	for _, mark := range slices.Backward(m) {
		if mark.Run() == first.Run() {
			return records[countUpTo(records, mark):]
		}
	}
	return records
}

// countUpTo counts the records up to an ID of their run. They may have gaps.
func countUpTo(records []sinksdk.Record, last sinksdk.ID) int {
	return sort.Search(len(records), func(i int) bool { return records[i].ID.Seq() > last.Seq() })
}

func (m *marks) advance(last sinksdk.ID) {
	*m = slices.DeleteFunc(*m, func(mark sinksdk.ID) bool { return mark.Run() == last.Run() })
	if len(*m) == maxMarks {
		*m = slices.Delete(*m, 0, 1)
	}
	*m = append(*m, last)
}
