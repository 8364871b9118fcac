package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

func awaitLog(t testing.TB, server *testbed.Server, said string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !strings.Contains(server.Output(), said) {
			return fmt.Errorf("the server has not said %q:\n%s", said, server.Output())
		}
		return nil
	})
}

func TestNoAckGoesIntoAnOpenSegmentThatIsGone(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(segment string) error{
		"deleted":                 os.Remove,
		"deleted with its folder": func(segment string) error { return os.RemoveAll(filepath.Dir(segment)) },
		"replaced": func(segment string) error {
			if err := os.WriteFile(segment+".new", nil, 0o600); err != nil {
				return err
			}
			return os.Rename(segment+".new", segment)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, acked := newSite(t, refusing, "--segment-size", "1MiB"), series("before", 3)
			server := s.serve()
			s.awaitSpare() // or the shard might move to it, and seal a segment
			push(t, server.Socket, acked...)
			must(t, remove(slices.Max(s.files("*.wab"))))
			// The client sends a refused push again, so each ends with an ack.
			later := series("later", 5)
			push(t, server.Socket, later...)
			server.Kill()

			s.web.set(accepting)
			s.drain().succeeds()
			wantSame(t, s.web.got(), slices.Concat(acked, later))
		})
	}
}

func TestFolderThatIsGoneRefusesPushesAndIsNamed(t *testing.T) {
	t.Parallel()
	for _, fate := range []string{"removed", "moved", "replaced"} {
		t.Run(fate, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, refusing, "--segment-size", "1MiB")
			server, away := s.serve(), s.dir+".away"
			durable, buffered := dial(t, server.Socket, impatient), dial(t, server.Socket, client.Options{MaxWait: impatient.MaxWait, Durability: client.Buffered})
			must(t, buffered.Push(t.Context(), []byte("first")))
			must(t, durable.Push(t.Context(), []byte("second")))
			must(t, os.Rename(s.dir, away))
			switch fate {
			case "removed":
				must(t, os.RemoveAll(away))
			case "replaced":
				must(t, os.MkdirAll(filepath.Join(s.streamDir(), "shard-0"), 0o700))
			}

			if durable.Push(t.Context(), []byte("refused")) == nil {
				t.Fatal("a durable push was acked")
			}
			testbed.Eventually(t, func() error {
				if status, why := server.Get("/readyz"); status == http.StatusOK || !strings.Contains(why, s.streamDir()+" was removed, moved or replaced") {
					return fmt.Errorf("/readyz answers %d %s", status, why)
				}
				return nil
			})
			if buffered.Push(t.Context(), []byte("refused")) == nil {
				t.Fatal("a buffered push was acked")
			}
			if fate == "removed" {
				return
			}
			if fate == "replaced" && len(s.files("*")) > 0 {
				t.Errorf("the server wrote %q in a folder that is not its own", s.files("*"))
			}

			must(t, os.RemoveAll(s.dir))
			must(t, os.Rename(away, s.dir))
			awaitReadiness(t, server)
			push(t, server.Socket, "third")
			s.web.set(accepting)
			server.AwaitDelivery()
			// A push that was refused after its write may still be stored.
			wantSame(t, slices.DeleteFunc(s.web.got(), func(r string) bool { return r == "refused" }), []string{"first", "second", "third"})
		})
	}
}

func TestSinksFolderThatIsDeletedIsMadeAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, picky, "--segment-size", "1MiB")
	server := s.serve()
	reject(t, server, "poison lost", "good")
	must(t, os.RemoveAll(filepath.Join(s.streamDir(), "sinks", "web")))
	kept := reject(t, server, "poison kept")
	if lost := server.Metric("penstock_wab_damaged_records_total"); lost != 1 {
		t.Errorf("%v records are counted as lost, want the first letter", lost)
	}
	stop(t, server)
	s.drain().succeeds("0 records delivered, 0 waiting, 1 dead letter")
	s.run("dead-letters", "list").succeeds(kept[0])
}
