package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// flush empties the drive's cache too, which fsync and write barriers do not.
func flush(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0)
	return err
}

func allocate(int, int64) error { return errors.ErrUnsupported }

func identify(path string) (identity, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return identity{uint64(stat.Dev), stat.Ino}, err
}
