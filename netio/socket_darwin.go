package netio

import "golang.org/x/sys/unix"

// vectorWriter goes through libc, as darwin has no stable system call numbers.
type vectorWriter struct{}

func (*vectorWriter) write(fd int, slices [][]byte) (int, error) { return unix.Writev(fd, slices) }

// unacknowledged returns how much output the kernel still holds for the peer.
func unacknowledged(fd int) (int, error) {
	return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
}
