// Package bench measures a real server on this machine. The server runs in the
// caller's process, and the load reaches it through its Unix socket.
//
// Speeds drift on a shared machine, so things are compared in short alternating
// rounds, by the median of the rounds' ratios.
package bench

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"time"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
)

// Options are those of every benchmark.
type Options struct {
	// Dir gets a temporary folder, which is removed afterwards.
	Dir    string
	Corpus Corpus
	// Duration is about how long all rounds take together.
	Duration time.Duration
	// Rate is a steady load, in records a second.
	Rate int
	// Progress gets a bar, if it is a terminal.
	Progress io.Writer
}

// Setup says what a report was measured on.
type Setup struct {
	Dir          string `json:"dir"`
	MemoryBacked bool   `json:"memory_backed"`
	Platform     string `json:"platform"`
	Processors   int    `json:"processors"`
	Corpus       string `json:"corpus"`
	Rounds       int    `json:"rounds"`
}

func (o Options) setup(rounds int) Setup {
	return Setup{o.Dir, isMemoryBacked(o.Dir), runtime.GOOS + "/" + runtime.GOARCH, runtime.GOMAXPROCS(0), o.Corpus.name, rounds}
}

func makeFolder(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "penstock-bench-")
	if err != nil {
		return "", fmt.Errorf("cannot make a folder in %s: %w", parent, withoutPath(err))
	}
	return dir, nil
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func (o Options) newProgress(rounds int) *render.Progress {
	return render.NewProgress(o.Progress, "measuring", int64(rounds), render.Items)
}
