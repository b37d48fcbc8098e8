package netio

import (
	"runtime"
	"time"
)

// yieldInterval bounds how long a goroutine that a turn has woken can wait for the loop's thread, if no other is free.
const yieldInterval = 2 * time.Millisecond

// superviseDeferrals follows a turn. gnet's wait has no time limit, so while reads
// are deferred the loop waits here instead, until gnet has an event for it.
func (l *Loop) superviseDeferrals() {
	for r := &l.deferrals; r.any(); {
		if l.now.Sub(l.yielded) >= yieldInterval {
			l.yielded = l.now
			runtime.Gosched()
		}
		if r.timeLeft() == 0 {
			l.endDeferrals()
		}
		// gnet hears of a task only once, and may have heard already: then it must get back to run it.
		if !r.any() || l.gnetTasks.Load() > 0 || r.readiness.await(r.timeLeft()) {
			return
		}
	}
}

// returnToDeferrals keeps gnet from sleeping through the end of a deferral, after a callback that cannot wait.
func (l *Loop) returnToDeferrals() {
	if l.deferrals.any() {
		l.mu.Lock()
		l.unlockAndWake(true)
	}
}
