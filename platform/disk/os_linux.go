package disk

import "golang.org/x/sys/unix"

func flush(fd int) error { return unix.Fdatasync(fd) }

func allocate(fd int, size int64) error { return unix.Fallocate(fd, 0, 0, size) }

// identify asks for the inode alone. Asking for a file's times makes newer kernels
// stamp its next write precisely, which changes metadata before every sync.
func identify(path string) (identity, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &stat)
	return identity{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, err
}
