package main_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/platform/testbed"
)

type letterList struct {
	Letters []struct {
		Sink       string `json:"sink"`
		ID         string `json:"id"`
		RejectedAt string `json:"rejected_at"`
		Reason     string `json:"reason"`
		RequeuedAs string `json:"requeued_as"`
	} `json:"dead_letters"`
}

func (s *site) letters(filter ...string) letterList {
	s.t.Helper()
	return decode[letterList](s.t, s.run(append([]string{"dead-letters", "list", "--json"}, filter...)...).succeeds().stdout)
}

func (l letterList) ids() (ids []string) {
	for _, letter := range l.Letters {
		ids = append(ids, letter.ID)
	}
	return ids
}

// reject makes a dead letter of each record, each at a time of its own.
func reject(t *testing.T, server *testbed.Server, records ...string) (ids []string) {
	t.Helper()
	for _, record := range records {
		ids = append(ids, push(t, server.Socket, record)...)
		server.AwaitDelivery()
	}
	return ids
}

func TestDeadLettersAreRequeuedAndDroppedWithOrWithoutAServer(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"running": true, "stopped": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, poison := newSite(t, picky), []string{"poison 0", "poison 1", "poison 2", "poison 3", "poison 4"}
			server := s.serve()
			ids := reject(t, server, poison...)
			if !running {
				stop(t, server)
			}
			listed := s.letters()
			wantSame(t, listed.ids(), ids)
			at := func(i int) string { return listed.Letters[i].RejectedAt }
			wantSame(t, s.letters("--since", at(1), "--until", at(3)).ids(), ids[1:3])
			wantSame(t, s.letters("--since", "24h", "--id", ids[4]+","+ids[0]).ids(), []string{ids[0], ids[4]})
			wantSame(t, s.letters("--until", "2001-01-01").ids(), nil)

			s.run("dead-letters", "drop").fails("would delete 5 dead letters", "--yes")
			s.run("dead-letters", "drop", "--yes", "--since", at(1), "--until", at(2)).succeeds("1 dead letter dropped")
			s.web.set(accepting)
			s.run("dead-letters", "requeue", "--id", ids[2], "--id", ids[3]).succeeds("2 dead letters requeued")
			s.run("dead-letters", "drop", "--yes", "--until", at(4)).succeeds("1 dead letter dropped")
			if !running {
				wantSame(t, linesOf(s.run("cat", "--sink", "web", "--format", "lines").succeeds().stdout), poison[2:4])
				s.run("dead-letters", "list").succeeds("(requeued)")
				server = s.serve()
			}
			wantSame(t, linesOf(s.run("dead-letters", "export", "--format", "lines").succeeds().stdout), poison[4:])
			server.AwaitDelivery()
			stop(t, server)
			s.drain().succeeds("0 records delivered, 0 waiting, 1 dead letter")
			wantSame(t, s.web.got(), poison[2:4])
			wantSame(t, s.letters().ids(), ids[4:])
		})
	}
}

func TestRequeuedLetterThatIsRejectedAgainIsKeptOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky)
	server := s.serve()
	old := reject(t, server, "poison")
	stop(t, server)
	s.run("dead-letters", "requeue").succeeds("next serve or drain")
	renamed := s.letters().Letters[0].RequeuedAs
	s.drain().succeeds("0 waiting, 1 dead letter")
	if got := s.letters().ids(); !slices.Equal(got, []string{renamed}) || renamed == old[0] {
		t.Errorf("%s was requeued as %s, and came back as %s", old, renamed, got)
	}
}

func TestMistakeInASelectionDropsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky)
	server := s.serve("--sink", s.sink(), "--sink", s.web.url+"#name=other")
	id := reject(t, server, "poison")[0]
	unknown := strings.Repeat("0", 32)
	for want, flags := range map[string][]string{
		"say which sink: --sink other, or --sink web": nil,
		`the nearest is "web"`:                        {"--sink", "wbe"},
		"--sink is empty":                             {"--sink", ""},
		"not its URL":                                 {"--sink", "http://app:hunter2@localhost"},
		"--until is empty":                            {"--sink", "web", "--until", ""},
		`"" is not a record ID`:                       {"--sink", "web", "--id", ""},
		"no dead letter has the ID " + unknown:        {"--sink", "web", "--id", id, "--id", unknown},
		`--since: "yesterday" is not a time`:          {"--sink", "web", "--since", "yesterday"},
		"no time is at or after":                      {"--sink", "web", "--until", "0001-01-01"},
	} {
		s.run(append([]string{"dead-letters", "drop", "--yes"}, flags...)...).fails(want)
	}
	wantSame(t, s.letters().ids(), []string{id, id})
	s.run("dead-letters", "drop", "--yes", "--sink", "other").succeeds("1 dead letter dropped")
	if left := s.letters().Letters; len(left) != 1 || left[0].Sink != "web" {
		t.Errorf("left: %+v", left)
	}
}

func TestDeadLettersKeepTheirBytesAndCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	s, records := newSite(t, picky), []string{"poison \x1b]0;title\x07\r\u009b2J\u202e\x7f", "poison \x9b\xff"}
	server := s.serve()
	reject(t, server, records...)
	s.web.set(refusing)
	push(t, server.Socket, records...) // these stay in the buffer, for cat
	for _, line := range []string{"dead-letters list", "dead-letters list --json", "dead-letters export", "cat"} {
		if printed := s.run(strings.Fields(line)...).succeeds("poison").stdout; strings.ContainsAny(printed, "\x1b\x07\r\u009b\u202e\x7f\ufffd") {
			t.Errorf("%s printed %q", line, printed)
		}
	}
	rows := rowsOf(t, s.run("dead-letters", "export").stdout)
	wantSame(t, []string{rows[0].Payload, string(rows[1].Binary)}, records)
	wantSame(t, linesOf(s.run("dead-letters", "export", "--format", "lines").stdout), records)
	if !strings.Contains(rows[0].Reason, "no poison, please") {
		t.Errorf("the reason is %q", rows[0].Reason)
	}
}

func TestDroppingLettersFreesASinkThatHasTooMany(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky, "--max-disk", "64KiB")
	server := s.serve()
	push(t, server.Socket, append(series("poison", 7), "good")...)
	testbed.Eventually(t, func() error {
		if !strings.Contains(server.Output(), "dead letters have filled") {
			return fmt.Errorf("the sink does not hold: %s", server.Output())
		}
		return nil
	})
	s.run("dead-letters", "drop", "--yes").succeeds("dropped")
	s.web.await([]string{"good"})
}

func TestDamagedDeadLetterIsReportedAndTheOthersStay(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky)
	server := s.serve()
	reject(t, server, "poison first", "poison second", "poison third")
	stop(t, server)
	path := s.files("*.dead")[0]
	write(t, path, []byte(strings.Replace(string(read(t, path)), "second", "sec0nd", 1)))
	s.run("verify").fails("found damage in 1 place")
	wantSame(t, linesOf(s.run("dead-letters", "export", "--format", "lines").fails(path).stdout), []string{"poison first", "poison third"})

	write(t, path, []byte(strings.Replace(string(read(t, path)), "third", "th1rd", 1)))
	s.run("verify").fails("found damage in 1 place")
}

func TestLetterIsNotDroppedWhileItAloneKeepsItsRecordFromBeingResent(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky)
	server := s.serve()
	ids := reject(t, server, "poison")
	server.Kill()
	must(t, os.Remove(s.files("shard-0.cursor")[0]))
	s.run("dead-letters", "drop", "--yes").fails("can be dropped once it is")
	s.web.set(accepting)
	s.drain().succeeds("0 records delivered")
	s.run("dead-letters", "drop", "--yes", "--id", ids[0]).succeeds("1 dead letter dropped")
}
