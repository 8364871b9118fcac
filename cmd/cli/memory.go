package cli

import (
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"

	"github.com/penstock-buffer/penstock/cmd/internal/render"
)

// limitMemory returns the budget, which is the container's limit if that is lower.
// It has the garbage collector keep well below that. The rest is for the program's
// code, and for a huge buffer that is allocated before a collection can finish.
func limitMemory(budget int64, log *zap.Logger) int64 {
	if container, err := memlimit.FromCgroup(); err == nil && container < uint64(budget) {
		budget = int64(container)
		log.Info("the container's limit is below max-memory, and is used instead", zap.String("limit", render.Size(budget)))
	}
	// A negative argument only reads the limit, which GOMEMLIMIT may have set lower.
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), budget/8*5))
	return budget
}
