package sim

import (
	"errors"
	"slices"

	"github.com/penstock-buffer/penstock/codecs/wire"
	"github.com/penstock-buffer/penstock/platform/disk"
	"github.com/penstock-buffer/penstock/sinksdk"
	"github.com/penstock-buffer/penstock/stages/store/cursor"
	"github.com/penstock-buffer/penstock/stages/store/deadletter"
	"github.com/penstock-buffer/penstock/stages/store/wab"
)

// audit accounts for every acked record at every destination, while no server
// runs. Once drained, no record may be waiting.
func (w *world) audit(drained bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fsys := w.disk.Inspect()
	held, err := surveyShards(fsys)
	for _, d := range w.sinks {
		waiting, waitingErr := waitingFor(fsys, d.name, held)
		letters, lettersErr := w.deadLetters(fsys, d)
		if err := errors.Join(err, waitingErr, lettersErr); err != nil {
			w.violatef(recoversUnattended, "the folder cannot be read: %v", err)
			return
		}
		if drained {
			waiting = nil
		}
		for _, r := range w.records[d.since:] {
			outcome := d.outcomeOf(r)
			if r.acked && outcome.stored == 0 && !outcome.dropped && !letters[r] && !anyHolds(waiting, r.id) {
				w.checkLoss(d, r)
			}
		}
		w.checkOrder(d)
	}
}

func anyHolds(ranges []idRange, id sinksdk.ID) bool {
	return slices.ContainsFunc(ranges, func(r idRange) bool { return r.holds(id) })
}

// checkLoss decides whether an acked record may be missing. A server could hide
// a loss by reporting damage, so the history must also show harm to the record.
func (w *world) checkLoss(d *destination, r *record) {
	b, buffered := r.block, r.tier == wire.Buffered
	switch {
	case b.torn || buffered && b.mayLoseBuffered:
	case !anyHolds(w.reported, r.id):
		w.violatef(nothingVanishes, "%s is not delivered to %s, waiting, dead-lettered or reported", r, d.name)
	case !b.damaged && (!buffered || !b.isInDoubt()):
		w.violatef(nothingVanishes, "%s is lost to %s as damage, though the disk did it no harm", r, d.name)
	}
}

func (w *world) checkOrder(d *destination) {
	for _, sent := range w.sent {
		var last *record
		for _, r := range sent {
			if !r.acked || d.outcomeOf(r).row == 0 {
				continue
			}
			if last != nil && d.outcomeOf(last).row > d.outcomeOf(r).row {
				w.violatef(inOrder, "%s got %s before %s", d.name, r, last)
			}
			last = r
		}
	}
}

// surveyShards returns what recovery would keep, by shard.
func surveyShards(fsys disk.FS) (map[int][]wab.Finding, error) {
	shards, err := layout.Shards(fsys)
	held := map[int][]wab.Finding{}
	for _, shard := range shards {
		findings, surveyErr := wab.Survey(fsys, layout.Shard(shard))
		held[shard], err = findings, errors.Join(err, surveyErr)
	}
	return held, err
}

// waitingFor returns the IDs that a sink has yet to get, going by the segments'
// names. If a name is wrong, the drain that ends each simulation shows it.
func waitingFor(fsys disk.FS, sink string, held map[int][]wab.Finding) (waiting []idRange, err error) {
	for shard, findings := range held {
		saved, err := cursor.Load(fsys, layout.Cursor(sink, shard))
		if err != nil {
			return nil, err
		}
		for _, f := range findings {
			s := f.Segment
			s.Last = f.Last
			waiting = append(waiting, idRange{s.Run.ID(saved.State().Next(s)), s.Run.ID(s.Last)})
		}
	}
	return waiting, nil
}

func (w *world) deadLetters(fsys disk.FS, d *destination) (map[*record]bool, error) {
	letters, err := readLetters(fsys, d)
	dead := map[*record]bool{}
	for _, letter := range letters {
		r := w.recognize(letter.Payload)
		if r == nil || letter.Reason == "" || !d.outcomeOf(r).rejected {
			w.violatef(nothingVanishes, "the dead letter %s has no reason, or %s never rejected those bytes", letter.ID, d.name)
		}
		dead[r] = true
	}
	return dead, err
}

func readLetters(fsys disk.FS, d *destination) (letters []deadletter.Letter, err error) {
	for file, err := range deadletter.Files(fsys, layout.DeadLetters(d.name)) {
		if err != nil {
			return nil, err
		}
		letters = append(letters, file.Letters...)
	}
	return letters, nil
}
