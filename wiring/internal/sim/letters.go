package sim

import (
	"bytes"
	"slices"

	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/sinksdk"
)

// offer is what became of one ID that a sink was given.
type offer struct {
	record *record
	// failedAlone says that its last write failed on it and on no other record,
	// with an ordinary error and in time. By then, that many unsticks had ended.
	failedAlone bool
	unsticks    int
	// blamed says that an unstick made it a dead letter.
	blamed       bool
	letterSynced bool
}

// noteOffers takes the end of a write. It is called with mu held.
func (d *destination) noteOffers(batch sinksdk.Batch, records []*record, err error, timedOut bool) {
	outcome := sinksdk.Classify(err)
	isOrdinary := err != nil && !timedOut && !outcome.Rejected && !outcome.TooLarge && !outcome.TooHeavy && outcome.Wait == 0
	for i, r := range records {
		o := d.offerOf(batch.Records[i].ID)
		o.record, o.unsticks, o.blamed = r, d.unsticks, false
		o.failedAlone = isOrdinary && i == outcome.Accepted && i == len(records)-1
	}
}

func (d *destination) offerOf(id sinksdk.ID) *offer {
	if d.offers[id] == nil {
		d.offers[id] = new(offer)
	}
	return d.offers[id]
}

// tappedLetters is a file of dead letters that the server is writing.
type tappedLetters struct {
	disk.File
	life    *life
	path    string
	written []letter
}

func (f *tappedLetters) WriteAt(p []byte, offset int64) (int, error) {
	l := f.life
	f.written = append(f.written, parseLetters(f.path, p)...)
	l.locked(func() {
		for _, letter := range parseLetters(f.path, p) {
			isRejected := slices.ContainsFunc([]error{errPoison, errTooLarge}, func(e error) bool { return bytes.HasPrefix(letter.reason, []byte(e.Error())) })
			switch {
			case l.process.IsDead() || letter.rejectedAt.Before(l.bootedAt):
			case isRejected:
				l.checkReason(letter)
			default:
				l.checkBlame(l.ownerOf(f.path), letter)
			}
		}
	})
	return f.File.WriteAt(p, offset)
}

func (f *tappedLetters) Sync() error {
	err := f.File.Sync()
	if err == nil {
		f.life.noteSyncedLetters(f.path, f.written)
	}
	return err
}

func (l *life) noteSyncedLetters(path string, letters []letter) {
	l.locked(func() {
		for _, letter := range letters {
			l.ownerOf(path).offerOf(letter.id).letterSynced = true
		}
	})
}

// checkReason is for a letter whose reason may name its record, as from RejectEach.
func (l *life) checkReason(letter letter) {
	if _, id, named := bytes.Cut(letter.reason, []byte(": ")); named && string(id) != letter.id.String() {
		l.violatef(nothingVanishes, "the dead letter %s has the reason of %s", letter.id, id)
	}
}

// checkBlame is for a new letter whose record the sink did not reject.
func (l *life) checkBlame(d *destination, letter letter) {
	o, before := d.offerOf(letter.id), d.offerOf(letter.id.Run().ID(letter.id.Seq()-1))
	switch {
	case !o.failedAlone || d.unstuckIn != l.number:
		l.violatef(blamesRightly, "%s has a dead letter for %s, which did not fail alone under an unstick: %s", d.name, letter.id, letter.reason)
	case before.blamed && before.unsticks == o.unsticks:
		l.violatef(blamesRightly, "one unstick of %s blamed %s and the record before it", d.name, letter.id)
	default:
		o.blamed = true
		d.outcomeOf(o.record).rejected, d.outcomeOf(o.record).blamed = true, true
		l.coverage.seen[sawBlame]++
	}
}

// checkGap is for the IDs that a batch leaves out, from one up to the next record.
func (w *world) checkGap(d *destination, from, next sinksdk.ID) {
	for seq := from.Seq(); seq < next.Seq(); seq++ {
		w.coverage.seen[sawGap]++
		if id := from.Run().ID(seq); !d.offerOf(id).letterSynced {
			w.violatef(nothingVanishes, "%s got a batch without %s, whose dead letter is not on disk", d.name, id)
		}
	}
}

// checkMarkPasses is for a mark that moves to an ID. A record that it jumps can never
// be stored under its own.
func (w *world) checkMarkPasses(d *destination, to sinksdk.ID) {
	for seq := d.marks[to.Run()] + 1; seq < to.Seq(); seq++ {
		id := to.Run().ID(seq)
		o := d.offers[id]
		if o == nil || o.record == nil || o.letterSynced {
			continue
		}
		r := o.record
		if outcome := d.outcomeOf(r); !outcome.maySkip && outcome.harm == nil && !r.block.segment.run.damaged {
			w.violatef(nothingVanishes, "the mark of %s passed %s, whose dead letter is not on disk", d.name, id)
		}
	}
}
