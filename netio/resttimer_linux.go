package netio

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// restTimer is a timer of the kernel. Go's own fire up to a millisecond late, and wake a thread even if they are put off.
type restTimer struct {
	file *os.File
	fd   int
}

// newRestTimer returns nil if sockets cannot rest. The timer posts fired to l.
func newRestTimer(l *Loop, fired TaskFunc) *restTimer {
	var system unix.Utsname
	if unix.Uname(&system) != nil || !wakesOnLowerMark(unix.ByteSliceToString(system.Release[:])) {
		return nil
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil
	}
	t := &restTimer{file: os.NewFile(uintptr(fd), "rest timer"), fd: fd}
	go func() {
		for expiries := make([]byte, 8); ; l.Post(fired) {
			if _, err := t.file.Read(expiries); err != nil {
				return
			}
		}
	}()
	return t
}

// wakesOnLowerMark reports whether a release of Linux tells the poller of input that a lowered mark uncovers.
func wakesOnLowerMark(release string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // what is unreadable counts as old
	return major > 4 || major == 4 && minor >= 18
}

// set replaces the time at which t fires. Zero is never.
func (t *restTimer) set(delay time.Duration) {
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(delay))}, nil) // fails only for bad arguments
}

// close must follow the loop's last turn.
func (t *restTimer) close() {
	if t != nil {
		_ = t.file.Close()
	}
}
