package main_test

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-buffer/penstock/client"
	"github.com/penstock-buffer/penstock/platform/testbed"
)

// under has a program, which limits what a process may do, start the command.
func under(wrapper []string, cmd *exec.Cmd) *exec.Cmd {
	args := slices.Concat(wrapper, cmd.Args)
	wrapped := exec.Command(args[0], args[1:]...)
	wrapped.Env = cmd.Env
	return wrapped
}

func (s *site) serveUnder(wrapper ...string) *testbed.Server {
	server := &testbed.Server{DataDir: s.dir, Socket: filepath.Join(s.dir, "penstock.sock"), MetricsAddr: testbed.FreeAddr(s.t)}
	server.Process = testbed.Start(s.t, under(wrapper, s.command(append([]string{"serve", "--metrics-addr", server.MetricsAddr}, s.settings()...)...)))
	server.AwaitListening("unix", server.Socket)
	return server
}

func TestIdleConnectionsLeaveTheBufferItsFiles(t *testing.T) {
	t.Parallel()
	for _, listener := range []string{"socket", "http", "metrics", "admin"} {
		t.Run(listener, func(t *testing.T) {
			t.Parallel()
			httpAddr := testbed.FreeAddr(t)
			s := newSite(t, picky, append([]string{"--http-addr", httpAddr, "--max-connections", "5000"}, smallSegments...)...)
			server := s.serveUnder("sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh")
			producer, records := dial(t, server.Socket, impatient), series("r", 60)
			must(t, producer.Push(t.Context(), []byte("poison")))
			awaitReadiness(t, server)
			to := map[string][2]string{
				"socket": {"unix", server.Socket}, "http": {"tcp", httpAddr},
				"metrics": {"tcp", server.MetricsAddr}, "admin": {"unix", filepath.Join(s.dir, "penstock.admin")},
			}[listener]
			for range 1100 {
				// A listener may leave the rest in the kernel's queue, and that may fill.
				conn, err := net.DialTimeout(to[0], to[1], time.Second)
				if err != nil {
					break
				}
				t.Cleanup(func() { _ = conn.Close() })
			}
			for _, record := range records { // every third needs a new segment
				must(t, producer.Push(t.Context(), []byte(record)))
			}
			s.web.await(records)
			if strings.Contains(server.Output(), "too many open files") {
				t.Errorf("the server ran out of files:\n%.2000s", server.Output())
			}
		})
	}
}

func TestPushWaitsAtTheConnectionLimitAndNamesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, accepting, append([]string{"--max-connections", "1"}, smallSegments...)...)
	server := s.serve()
	var holder *client.Client
	testbed.Eventually(t, func() (err error) { // the connection that saw the server start may still count
		holder, err = client.Dial(t.Context(), server.Socket, impatient)
		return err
	})
	must(t, holder.Push(t.Context(), []byte("first")))
	s.run("push", "--record", "never", "--max-wait", "300ms").fails("--max-connections")

	waiting := testbed.Start(t, s.command("push", "--record", "second", "--max-wait", "1m"))
	testbed.Eventually(t, func() error {
		if !strings.Contains(waiting.Output(), "--max-connections") {
			return fmt.Errorf("push has said %q", waiting.Output())
		}
		return nil
	})
	must(t, holder.Close())
	if code := waiting.Wait(); code != 0 {
		t.Fatalf("push exited %d: %s", code, waiting.Output())
	}
	s.web.await([]string{"first", "second"})
}
