package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a program that a test started.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start runs a command in a process group of its own, which is killed when the
// test ends. The end of its output is logged if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t, cmd, filepath.Join(t.TempDir(), "output"), make(chan struct{})}
	output, err := os.Create(p.logPath)
	must(t, err)
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithTest(cmd.SysProcAttr)
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // the exit code is read from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if text := p.Output(); t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), text[max(0, len(text)-4000):])
		}
	})
	return p
}

// run runs a command to its end, and returns its output without the final line ending.
func run(t testing.TB, cmd *exec.Cmd, stdin string) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s, given %.300q: %v\n%s%.2000s", filepath.Base(cmd.Path), stdin, err, &complaints, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

// awaitStart returns once ready succeeds, and fails if the process ends first.
func (p *Process) awaitStart(ready func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if p.Exited() {
			p.t.Fatalf("%s exited at start", filepath.Base(p.cmd.Path))
		}
		return ready()
	})
}

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns all that the process has printed.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal signals the process's group, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.Pid(), signal)
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code once the process ends.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s did not exit", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}
