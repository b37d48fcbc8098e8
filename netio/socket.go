package netio

import (
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// socketPair returns two connected, blocking stream sockets.
func socketPair() (*os.File, *os.File, error) {
	syscall.ForkLock.RLock() // darwin has no SOCK_CLOEXEC
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// fileConn turns file into a net.Conn, and closes file.
func fileConn(file *os.File) (net.Conn, error) {
	c, err := net.FileConn(file)
	_ = file.Close()
	return c, err
}

func duplicate(fd int) (int, error) {
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
}

// duplicateFile returns a second handle on a non-blocking socket, known to Go's poller.
func duplicateFile(fd int) (*os.File, error) {
	second, err := duplicate(fd)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(second), "socket"), nil
}

// awaitWritable returns when file takes more bytes, fails or is closed.
func awaitWritable(file *os.File) {
	raw, err := file.SyscallConn()
	if err != nil {
		return
	}
	// Go's poller is edge-triggered, and the edge may have passed: ask the kernel first.
	_ = raw.Write(func(fd uintptr) bool {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		return ready > 0 || err != nil
	})
}
