package file

import (
	"math"
	"os"
	"syscall"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
)

const largeOutput = 1 << 30

// growth warns of an output that may fill its disk, once for each doubling.
type growth struct{ warnedAt uint64 }

func (g *growth) check(output *os.File, size uint64, log *zap.Logger) {
	var disk syscall.Statfs_t
	if syscall.Fstatfs(int(output.Fd()), &disk) != nil {
		return // the next write names the fault
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if disk.Blocks == 0 { // some network filesystems tell no sizes
		free = math.MaxUint64
	}
	if g.isDue(size, free) {
		log.Warn("the output keeps growing and nothing limits its size; rotate it, or deliver elsewhere",
			zap.String("path", output.Name()), zap.String("size", humanize.IBytes(size)), zap.String("disk_free", humanize.IBytes(free)))
	}
}

func (g *growth) isDue(size, free uint64) bool {
	if size < g.warnedAt { // it was rotated
		g.warnedAt = 0
	}
	if size <= min(free, largeOutput) || size < 2*g.warnedAt {
		return false
	}
	g.warnedAt = size
	return true
}
