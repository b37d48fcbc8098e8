package pace

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Timer sleeps for microseconds. On Linux an idle Go runtime rounds time.Sleep up
// to a millisecond, which would be counted as the broker's latency; a timerfd is
// exact. Waiting on it also makes the runtime poll every other socket.
type Timer struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

// NewTimer returns a timer for one goroutine, which must close it.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Timer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// Sleep waits for d.
func (t *Timer) Sleep(d time.Duration) error {
	// A zero value would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(d), 1))}
	if err := unix.TimerfdSettime(t.fd, 0, &spec, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	_, err := t.file.Read(t.expirations[:])
	return err
}

// Close releases the timer.
func (t *Timer) Close() { _ = t.file.Close() }
