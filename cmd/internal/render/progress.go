package render

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress is a bar on a terminal, and silent anywhere else. It is safe for
// concurrent use.
type Progress struct {
	mu      sync.Mutex
	out     io.Writer
	bar     *progressbar.ProgressBar // nil off a terminal
	started bool
}

// Unit is what a Progress counts.
type Unit bool

// The units.
const (
	Items Unit = false
	Bytes Unit = true
)

// NoProgress returns a Progress that draws no bar until Start.
func NoProgress(out io.Writer) *Progress { return &Progress{out: out} }

// NewProgress returns a Progress that is started.
func NewProgress(out io.Writer, label string, total int64, unit Unit) *Progress {
	p := NoProgress(out)
	p.Start(label, total, unit)
	return p
}

// Start draws the bar, the first time that it is called. A total of 0 is unknown,
// and shows a spinner.
func (p *Progress) Start(label string, total int64, unit Unit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.started
	p.started = true
	if !first || !IsTerminal(p.out) || os.Getenv("TERM") == "dumb" {
		return
	}
	if total <= 0 {
		total = -1
	}
	p.bar = progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(p.out),
		progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(bool(unit)),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // no goroutine that could draw after Close
		progressbar.OptionClearOnFinish(),
	)
}

// IsTerminal reports whether a person is at the other end of a stream.
func IsTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Add counts work done.
func (p *Progress) Add(done int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Add64(done) // fails past the total, as when a file grows
	}
}

// Say prints a line above the bar, on a terminal or not.
func (p *Progress) Say(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	fmt.Fprintln(p.out, line)
}

// Close erases the bar.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
