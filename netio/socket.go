package netio

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// descriptorPair returns the two descriptors that open makes, closed on exec.
func descriptorPair(open func([]int) error) ([]int, error) {
	syscall.ForkLock.RLock() // darwin cannot set the flag as it opens them
	defer syscall.ForkLock.RUnlock()
	ends := make([]int, 2)
	err := open(ends)
	if err != nil {
		return ends, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends, nil
}

// socketPair returns two connected stream sockets.
func socketPair() (net.Conn, net.Conn, error) {
	ends, err := descriptorPair(func(ends []int) error {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		copy(ends, pair[:])
		return os.NewSyscallError("socketpair", err)
	})
	if err != nil {
		return nil, nil, err
	}
	first, err := fileConn(ends[0])
	if err != nil {
		return nil, nil, errors.Join(err, unix.Close(ends[1]))
	}
	second, err := fileConn(ends[1])
	if err != nil {
		return nil, nil, errors.Join(err, first.Close())
	}
	return first, second, nil
}

// fileConn turns a descriptor into a net.Conn, and closes it.
func fileConn(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	c, err := net.FileConn(file)
	_ = file.Close()
	return c, err
}

// control calls f with a socket's descriptor.
func control(socket net.Conn, f func(fd int) error) error {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return fmt.Errorf("netio: a %T has no descriptor", socket)
	}
	raw, err := system.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Control(func(fd uintptr) { result = f(int(fd)) })
	return errors.Join(err, result)
}

// detach takes a socket away from Go's poller, which would otherwise wake for each of its packets. It closes socket.
func detach(socket net.Conn) (duplicate int, err error) {
	err = control(socket, func(fd int) (err error) {
		duplicate, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("dup", err)
	})
	_ = socket.Close()
	return duplicate, err
}
