package netio

import (
	"runtime"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// These go through libc, as darwin has no stable system call numbers.

func readSocket(fd int, b []byte) (int, error) { return unix.Read(fd, b) }

type socketWriter struct{}

func (*socketWriter) write(fd int, slices [][]byte, _ bool) (int, error) {
	return unix.Writev(fd, slices)
}

// hasWideWindow is true, because loopback's segments have only 16 KiB here.
func hasWideWindow(int) bool { return true }

// unacknowledged returns how much output the kernel still holds for the peer.
func unacknowledged(fd int) (int, error) {
	return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
}

// endsInput is false, because kqueue reports the end of the input as an error event.
func endsInput(netpoll.IOEvent) bool { return false }

// yieldCore can only offer the thread to other goroutines here.
func yieldCore() { runtime.Gosched() }
