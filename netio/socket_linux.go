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

// socketWriter is sendmsg without the allocations that unix.SendmsgBuffers makes.
type socketWriter struct{ vectors []unix.Iovec }

func (w *socketWriter) write(fd int, slices [][]byte, endSegment bool) (int, error) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if endSegment {
		flags |= unix.MSG_EOR
	}
	if b := slices[0]; len(slices) == 1 && len(b) <= congestionMark {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags, 0, 0)
		return callResult(n, errno)
	}
	vectors := w.vectors[:0]
	for _, b := range slices {
		vector := unix.Iovec{Base: unsafe.SliceData(b)}
		vector.SetLen(len(b))
		vectors = append(vectors, vector)
	}
	message := unix.Msghdr{Iov: &vectors[0]}
	message.SetIovlen(len(vectors))
	n, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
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

// hasWideWindow reports whether the peer's window takes several of the path's largest segments, or those are small anyway.
func hasWideWindow(fd int) bool {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err != nil || info.Pmtu <= maxNarrowSegment || info.Snd_wnd >= wideWindow*info.Pmtu
}

// endsInput reports whether an event tells of the end of the input, or of urgent data. A read stops short of either.
func endsInput(event netpoll.IOEvent) bool { return event&(unix.EPOLLRDHUP|unix.EPOLLPRI) != 0 }

// yieldCore lets another thread run, if one is waiting for this core.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
