package netio

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// vectorWriter is writev without the allocation that unix.Writev makes above eight slices.
type vectorWriter struct{ vectors []unix.Iovec }

func (w *vectorWriter) write(fd int, slices [][]byte) (int, error) {
	vectors := w.vectors[:0]
	for _, b := range slices {
		vector := unix.Iovec{Base: unsafe.SliceData(b)}
		vector.SetLen(len(b))
		vectors = append(vectors, vector)
	}
	n, _, errno := unix.Syscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)))
	clear(vectors)
	w.vectors = vectors
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// unacknowledged returns how much output the kernel still holds for the peer.
func unacknowledged(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.SIOCOUTQ) }
