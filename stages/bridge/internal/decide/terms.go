package decide

import "github.com/penstock-buffer/penstock/sinksdk"

// Terms are what a sink's opt-ins and settings come to, taken together.
type Terms struct {
	// Stable says that a write's range is on disk before it is sent.
	Stable bool
	// Exact says that a write whose outcome is unknown is repeated as it was.
	Exact bool
	// Gaps says that a write may leave out dead letters.
	Gaps bool
	// OneRecord says that each write has a single record.
	OneRecord bool
}

// TermsOf gives a factory that opts in to nothing the same write again after an error.
func TermsOf(spec sinksdk.Spec) Terms {
	switch f := spec.Factory; {
	case f.PerRecord != nil && f.PerRecord(spec.Config):
		return Terms{OneRecord: spec.InFlight > 1}
	case f.StableBatches:
		return Terms{Stable: true, Exact: true}
	default:
		return Terms{Exact: !f.AdaptiveBatches && !f.Gaps, Gaps: f.Gaps}
	}
}
