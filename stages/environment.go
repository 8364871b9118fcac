package stages

import (
	"io"

	"github.com/penstock-buffer/penstock/platform/disk"
)

// Environment is what the pipeline takes from the outside world. Simulations
// and benchmarks supply their own to the fx graph; fields left zero are real.
type Environment struct {
	FS disk.FS
	// Random must be safe for concurrent use.
	Random io.Reader
	Probe  Probe
	// MaxMemory replaces the setting, and may be far below its minimum.
	MaxMemory int64
	// Offline opens no socket or listener. Producers, if any, are handed to the
	// hubs in memory.
	Offline bool
}
