package sim

import (
	"maps"
	"path/filepath"
	"slices"
)

// harmedLetters is a file of dead letters that was damaged or removed.
type harmedLetters struct {
	path string
	// reported says that the server has logged a loss in it since.
	reported bool
	// untraceable says that it is one of the losses in docs/durability.md that
	// nothing can show.
	untraceable bool
	// removedIn is the life in which it was removed, or 0.
	removedIn int
	// missed says that this life's server then looked for it.
	missed bool
}

// harmLetters is called with mu held.
func (w *world) harmLetters(path string, from, to int64) {
	d, harm := w.ownerOf(path), &harmedLetters{path: path}
	w.harmedLetters = append(w.harmedLetters, harm)
	for _, letter := range parseLetters(path, w.content(path)) {
		if r := w.recognize(letter.payload); r != nil && letter.offset < to && from < letter.end {
			d.outcomeOf(r).harm = harm
			d.requeueHarmed = d.requeueHarmed || letter.requeued
		}
	}
}

// eachHarmTo reports whether the file was ever harmed. It is called with mu held.
func (w *world) eachHarmTo(path string, visit func(*harmedLetters)) (found bool) {
	for _, harm := range w.harmedLetters {
		if harm.path == path {
			visit(harm)
			found = true
		}
	}
	return found
}

// noteTornLetters takes the server's warning of a torn append in place of a report,
// but only for a sink's last file. It is called with mu held.
func (w *world) noteTornLetters(path string) {
	if files := w.paths(filepath.Dir(path), letterSuffix); len(files) > 0 && files[len(files)-1] == path {
		w.eachHarmTo(path, func(harm *harmedLetters) { harm.untraceable = true })
	}
}

// checkLetterLoss is for a record whose dead letter was harmed. Until the last drain,
// the server may not have read that file again.
func (w *world) checkLetterLoss(d *destination, r *record, drained bool) {
	harm := d.outcomeOf(r).harm
	if drained && !harm.reported && !harm.untraceable && (harm.removedIn == 0 || harm.missed) {
		w.violatef(nothingVanishes, "the dead letter of %s was lost from %s, and that is not reported", r, harm.path)
	}
}

func (d *destination) harmCursor(path string, life, records int) {
	d.harmedCursors[path], d.repeatsBelow = life, records
}

// lastCursorHarm returns how many records had been pushed when a cursor was last unsound.
func (w *world) lastCursorHarm() (records int) {
	for _, d := range slices.Concat(w.sinks, w.absent) {
		records = max(records, d.repeatsBelow)
	}
	return records
}

// mayRepeat reports whether a harmed cursor is reason to send a record again.
func (d *destination) mayRepeat(r *record) bool { return r.serial < d.repeatsBelow }

// reviewCursors comes after each life. A harmed cursor may repeat all that was pushed
// until a later server has saved it again.
func (l *life) reviewCursors() {
	for _, d := range l.sinks {
		if len(d.harmedCursors) > 0 {
			d.repeatsBelow = len(l.records)
		}
		for _, path := range slices.Collect(maps.Keys(d.harmedCursors)) {
			if _, isSound := parseCursor(l.content(path)); isSound && l.started.Load() && d.harmedCursors[path] < l.number {
				delete(d.harmedCursors, path)
			}
		}
	}
}
