package netio

import (
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sys/unix"
)

// readiness is gnet's epoll descriptor, which is readable while any of its sockets is. Polling it takes no event away.
type readiness struct{ polled [1]unix.PollFd }

// readinessOf returns nil if reads cannot be deferred. It reads a private field of gnet, which a new version must still have.
func readinessOf(s polledSocket) *readiness {
	var system unix.Utsname
	if unix.Uname(&system) != nil || !wakesOnLowerMark(unix.ByteSliceToString(system.Release[:])) {
		return nil
	}
	fd := reflect.ValueOf(s.EventLoop()).Elem().FieldByName("poller").Elem().FieldByName("fd").Int()
	return &readiness{[1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}}
}

// await reports whether gnet has an event. It may return early.
func (r *readiness) await(limit time.Duration) bool {
	timeout := unix.NsecToTimespec(int64(limit))
	n, _ := unix.Ppoll(r.polled[:], &timeout, nil) // a signal is no event
	return n > 0
}

// wakesOnLowerMark reports whether a release of Linux tells the poller of input that a lowered mark uncovers.
func wakesOnLowerMark(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // what is unreadable counts as old
	return major > 4 || major == 4 && minor >= 18
}

// acknowledgeNow sends the TCP acknowledgement that the kernel would hold back in the hope of an answer.
func acknowledgeNow(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) }
