package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// dedup is how a destination recognizes records that it has already stored.
type dedup string

// Each is the scheme of a kind of sink.
const (
	noDedup     dedup = "plain"
	byMark      dedup = "marks"
	byStableKey dedup = "stable"
)

// destination is the system that a sink writes to. The world's mutex guards it.
type destination struct {
	name  string
	dedup dedup
	// since is the serial number of the first record that it must get.
	since  int
	limits sinksdk.Limits

	outcomes map[*record]*outcome
	marks    map[sinksdk.Run]uint64
	keys     map[string]bool
	requeued map[sinksdk.ID]*record
	rows     int

	// harmedCursors has, by path, the life in which each was last harmed.
	harmedCursors map[string]int
	requeueHarmed bool
	// repeatsBelow and leftAt are serial numbers: of the first record that no lost
	// cursor may repeat, and of the first after it last left the settings.
	repeatsBelow, leftAt int
	warnedOf             []segmentRange
}

// outcome is what became of a record at one destination.
type outcome struct {
	stored int
	// row is its place in the order of arrival, or 0 if it came by a requeue.
	row               int
	rejected, dropped bool
	// maySkip says that an operator asked to give it up, and skipped that the log confirms it.
	maySkip, skipped bool
	// missed says that it was freed while the sink was out of the settings.
	missed bool
	// untraceable says that its segment was removed or freed, and a start could not have seen that.
	untraceable bool
	// harm is what last happened to its dead letter, if anything.
	harm *harmedLetters
}

func (w *world) addSink(kind dedup) {
	d := &destination{
		name: fmt.Sprintf("%s%d", kind, w.lives*10+len(w.sinks)), dedup: kind, since: len(w.records),
		limits:   sinksdk.Limits{Records: 100, Bytes: 1 << 20, Linger: time.Millisecond},
		outcomes: map[*record]*outcome{}, marks: map[sinksdk.Run]uint64{}, keys: map[string]bool{}, requeued: map[sinksdk.ID]*record{},
		harmedCursors: map[string]int{},
	}
	w.sinks, w.prepared = append(w.sinks, d), false
}

func (w *world) sinkNamed(name string) *destination {
	return w.sinks[slices.IndexFunc(w.sinks, func(d *destination) bool { return d.name == name })]
}

func (d *destination) url() string {
	return fmt.Sprintf("%s://#name=%s&batch-records=%d&batch-bytes=%d&linger=%s&timeout=%s",
		d.dedup, d.name, d.limits.Records, d.limits.Bytes, d.limits.Linger, sinkTimeout)
}

func (d *destination) outcomeOf(r *record) *outcome {
	if d.outcomes[r] == nil {
		d.outcomes[r] = new(outcome)
	}
	return d.outcomes[r]
}

// known returns how many of a batch's leading records it would skip.
func (d *destination) known(batch sinksdk.Batch) int {
	first := batch.Records[0].ID
	switch mark := d.marks[first.Run()]; {
	case d.dedup == byStableKey && d.keys[batch.Key()]:
		return len(batch.Records)
	case d.dedup == byMark && mark >= first.Seq():
		return min(len(batch.Records), int(mark-first.Seq()+1))
	}
	return 0
}

// identify returns a batch's records, or nil if the batch is not as promised.
func (w *world) identify(d *destination, batch sinksdk.Batch) (records []*record) {
	for i, got := range batch.Records {
		first, r := batch.Records[0].ID, w.recognize(got.Payload)
		switch {
		case r == nil || r.block == nil:
			w.violatef(sinkContract, "%s got %s, whose bytes nobody pushed", d.name, got.ID)
		case got.ID != first.Run().ID(first.Seq()+uint64(i)):
			w.violatef(sinkContract, "%s got a batch that is not one range: %s", d.name, batch.Key())
		case !r.block.isSynced() && !r.block.segment.recovered:
			w.violatef(sinkContract, "%s got %s, which a crash could undo", d.name, r)
		case got.ID == r.id:
			records = append(records, r)
			continue
		case !d.outcomeOf(r).rejected || w.history.runs[first.Run()] != nil || d.requeued[got.ID] != nil && d.requeued[got.ID] != r:
			w.violatef(sinkContract, "%s got %s as %s", d.name, r, got.ID)
		default:
			d.requeued[got.ID], records = r, append(records, r)
			continue
		}
		return nil
	}
	return records
}

// mayComeLate is for a record that was set aside or given up, and is read again
// because the cursor or the letter that said so is lost.
func (d *destination) mayComeLate(r *record) bool {
	outcome := d.outcomeOf(r)
	return outcome.harm != nil || d.mayRepeat(r) && (outcome.rejected || outcome.skipped)
}

func (d *destination) mayStoreAgain(r *record, id sinksdk.ID) bool {
	switch {
	case d.mayRepeat(r):
		// A mark cannot know a record that came under the new ID of a requeue.
		return d.dedup != byMark || d.outcomeOf(r).rejected
	case d.dedup == byStableKey:
		// Damage inside a range changes the keys of what is left of it.
		return r.serial >= d.leftAt && (r.block.segment.run.damaged || id != r.id && d.requeueHarmed)
	}
	return d.dedup == noDedup && r.serial >= d.leftAt
}

// store takes the leading records of a batch, one for each of records.
func (w *world) store(d *destination, batch sinksdk.Batch, records []*record) {
	for i := d.known(batch); i < len(records); i++ {
		r, id := records[i], batch.Records[i].ID
		outcome := d.outcomeOf(r)
		outcome.stored++
		if outcome.stored > 1 && !d.mayStoreAgain(r, id) {
			w.violatef(noDuplicates, "%s stored %s again, in the batch %s", d.name, r, batch.Key())
		}
		d.rows++
		if id != r.id {
			w.coverage.seen[sawRequeuedDelivery]++
		} else if outcome.stored == 1 && !d.mayComeLate(r) {
			outcome.row = d.rows
		}
		d.marks[id.Run()] = id.Seq()
	}
	if len(records) == len(batch.Records) {
		d.keys[batch.Key()] = true
	}
}
