package decide

// Search halves a stuck batch until its parts go through. Its zero value tries the
// batch as it is, since the destination may have recovered.
type Search struct {
	// Limit is the most records in the next write, or 0.
	Limit int
	// blamed says that the last record became a dead letter.
	blamed bool
}

// Finding is what a failed write means to a Search.
type Finding uint8

// The findings.
const (
	Halve  Finding = iota
	Blame          // the record, which failed alone
	Outage         // nothing more can be learned
)

// AfterSuccess tries more at once.
func (s Search) AfterSuccess() Search { return Search{Limit: 2 * s.Limit} }

// AfterBatch reports whether the search is over with its batch. If the last record
// was blamed, only the next batch can tell an outage. That one is tried whole.
func (s Search) AfterBatch() (_ Search, isOver bool) { return Search{blamed: s.blamed}, !s.blamed }

// AfterFailure judges a write of that many records. Blameless says that it timed
// out, or met the destination's own limits.
func (s Search) AfterFailure(sent int, blameless bool) (Search, Finding) {
	switch {
	case s.blamed:
		return s, Outage
	case sent > 1:
		return Search{Limit: sent / 2}, Halve
	case blameless:
		return s, Outage
	}
	return Search{Limit: 1, blamed: true}, Blame
}
