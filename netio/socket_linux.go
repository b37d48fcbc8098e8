package netio

import (
	"unsafe"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// readSocket never blocks, so Go's scheduler need not hear of it.
func readSocket(fd int, b []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	return callResult(n, errno)
}

// socketWriter is writev without the allocation that unix.Writev makes above eight slices.
type socketWriter struct{ vectors []unix.Iovec }

func (w *socketWriter) write(fd int, slices [][]byte) (int, error) {
	if b := slices[0]; len(slices) == 1 && len(b) <= congestionMark {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
		return callResult(n, errno)
	}
	vectors := w.vectors[:0]
	for _, b := range slices {
		vector := unix.Iovec{Base: unsafe.SliceData(b)}
		vector.SetLen(len(b))
		vectors = append(vectors, vector)
	}
	n, _, errno := unix.Syscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&vectors[0])), uintptr(len(vectors)))
	clear(vectors)
	w.vectors = vectors
	return callResult(n, errno)
}

func callResult(n uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// unacknowledged returns how much output the kernel still holds for the peer.
func unacknowledged(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.SIOCOUTQ) }

// endsInput reports whether an event tells of the end of the input, or of urgent data. A read stops short of either.
func endsInput(event netpoll.IOEvent) bool { return event&(unix.EPOLLRDHUP|unix.EPOLLPRI) != 0 }

// yieldCore lets another thread run, if one is waiting for this core.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
