package compact

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// countedSpace counts the stage's passes, each of which asks for the pressure.
type countedSpace struct {
	Space
	passes int
	onPass func()
}

func (s *countedSpace) Pressure() float64 {
	s.passes++
	s.onPass()
	return 0
}

func TestStageWithNothingToDoRestsHoweverShortItsWait(t *testing.T) {
	t.Parallel()
	for _, after := range []time.Duration{0, time.Nanosecond, time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const mostPasses = 100
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			space := new(countedSpace)
			space.onPass = func() {
				if space.passes > mostPasses {
					cancel() // a spin would keep the bubble's clock still for ever
				}
			}
			New(Options{Space: space, After: after}).Run(ctx)
			if space.passes > mostPasses || space.passes < 60 {
				t.Errorf("after %s: %d passes in a minute, want about one a second", after, space.passes)
			}
		})
	}
}
