package main_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const missedWarning = "the sink missed records"

// caughtUpBeside leaves the sink web with nothing to deliver, and the records held
// for a second sink. It returns that one, and the flags for it alone.
func (s *site) caughtUpBeside(records []string) (other *receiver, alone []string) {
	other = newReceiver(s.t, refusing)
	alone = []string{"--sink", other.url + "#name=other"}
	server := s.serve(append(alone, "--sink", s.sink())...)
	push(s.t, server.Socket, records...)
	s.web.await(records)
	stop(s.t, server)
	return other, alone
}

func TestReturningSinkGoesOnWhereItWas(t *testing.T) {
	t.Parallel()
	s, before, meanwhile := newSite(t, accepting, smallSegments...), series("before", 7), series("meanwhile", 4)
	_, alone := s.caughtUpBeside(before)
	server := s.serve(alone...)
	push(t, server.Socket, meanwhile...)
	stop(t, server)

	server = s.serve(append(alone, "--sink", s.sink())...)
	s.web.await(slices.Concat(before, meanwhile))
	if strings.Contains(server.Output(), missedWarning) {
		t.Errorf("nothing was freed, and yet:\n%s", server.Output())
	}
}

func TestReturningSinkIsToldWhatWasFreedMeanwhile(t *testing.T) {
	t.Parallel()
	for name, held := range map[string][]string{"all of it": nil, "a part": series("held", 4)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, before := newSite(t, accepting, smallSegments...), series("before", 7)
			other, alone := s.caughtUpBeside(before)
			s.hold(series("missed", 5), alone...)
			other.set(accepting)
			s.drain(alone...).succeeds("12 records delivered")
			other.set(refusing)
			s.hold(held, alone...)

			s.web.set(accepting)
			server := s.serve(append(alone, "--sink", s.sink())...)
			push(t, server.Socket, "later")
			s.web.await(slices.Concat(before, held, []string{"later"}))
			awaitLog(t, server, missedWarning)
			if damaged := server.Metric("penstock_wab_damaged_records_total"); damaged != 0 {
				t.Errorf("%v records were called damaged", damaged)
			}
		})
	}
}

func TestForgetRefusesASinkThatIsInTheSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t, refusing, smallSegments...)
	s.hold([]string{"waiting"}, "--sink", s.sink(), "--sink", s.web.url)
	before := fingerprint(t, s.dir)
	for settings, name := range map[string]string{
		"[sinks.web]\nurl = '" + s.web.url + "'": "web",
		"sink = ['" + s.sink() + "']":            "web",
		"sink = ['" + s.web.url + "']":           "http",
	} {
		s.run("forget", name, "--yes", "--config", saved(t, t.TempDir(), "penstock.toml", settings)).fails("still in the settings", "`penstock sink skip "+name)
	}
	forget := s.command("forget", "web", "--yes")
	forget.Env = append(forget.Env, "PENSTOCK_SINK="+s.sink())
	if said, err := forget.CombinedOutput(); err == nil || !strings.Contains(string(said), "sink skip web") {
		t.Errorf("with PENSTOCK_SINK: %v: %s", err, said)
	}
	if !maps.Equal(before, fingerprint(t, s.dir)) {
		t.Error("a refusal changed the folder")
	}
}

// forget cannot know the flags that the server is started with.
func TestForgottenSinkThatStaysInTheFlagsGetsNothingTwice(t *testing.T) {
	t.Parallel()
	s, records := newSite(t, accepting, smallSegments...), series("r", 7)
	_, alone := s.caughtUpBeside(records)
	s.run("forget", "web", "--yes").succeeds("forgot")
	push(t, s.serve(append(alone, "--sink", s.sink())...).Socket, "later")
	s.web.await(append(records, "later"))
}
