package pace

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// shortSleep is about what a sleep on a kernel timer overshoots by, in a virtual machine.
const shortSleep = 25 * time.Microsecond

// Timer sleeps for microseconds. On Linux an idle Go runtime rounds time.Sleep up
// to a millisecond, which would be counted as the broker's latency; a timerfd is
// nearly exact. Waiting on it also makes the runtime poll every other socket.
type Timer struct {
	fd          int
	file        *os.File
	expirations [8]byte

	// event is what a short sleep parks on, again and again, after making it ready.
	event     *os.File
	rawEvent  syscall.RawConn
	signalled bool
	signal    func(fd uintptr) (done bool)
}

// NewTimer returns a timer for one goroutine, which must close it.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &Timer{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// Sleep waits for d. It parks the goroutine even if d is not positive.
func (t *Timer) Sleep(d time.Duration) error {
	if d < shortSleep {
		return t.poll(d)
	}
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	if err := unix.TimerfdSettime(t.fd, 0, &spec, nil); err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	_, err := t.file.Read(t.expirations[:])
	return err
}

// poll keeps the runtime polling its sockets for d, with no timer.
func (t *Timer) poll(d time.Duration) (err error) {
	if t.event == nil {
		err = t.openEvent()
	}
	for began := time.Now(); err == nil; {
		err = t.rawEvent.Read(t.signal)
		if time.Since(began) >= d {
			break
		}
	}
	return err
}

func (t *Timer) openEvent() error {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	t.event = os.NewFile(uintptr(fd), "eventfd")
	one := binary.NativeEndian.AppendUint64(nil, 1)
	t.signal = func(uintptr) bool {
		t.signalled = !t.signalled
		if t.signalled {
			_, _ = unix.Write(fd, one) // its counter would take centuries to fill
		}
		return !t.signalled
	}
	t.rawEvent, err = t.event.SyscallConn()
	return err
}

// Close releases the timer.
func (t *Timer) Close() { _ = errors.Join(t.file.Close(), t.event.Close()) }
