//go:build !linux

package pace

import "time"

// Timer sleeps for microseconds, which the Go runtime can do by itself on kqueue.
type Timer struct{}

// NewTimer returns a timer for one goroutine, which must close it.
func NewTimer() (*Timer, error) { return &Timer{}, nil }

// Sleep waits for d.
func (*Timer) Sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

// Close releases the timer.
func (*Timer) Close() {}
