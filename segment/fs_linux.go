package segment

import "golang.org/x/sys/unix"

func (f osFile) Allocate(size int64) error {
	return f.control("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
}

func (f osFile) Sync() error { return f.control("fdatasync", unix.Fdatasync) }
