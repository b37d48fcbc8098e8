package netio

import (
	"runtime"
	"time"
)

// yieldInterval bounds how long a goroutine that a turn has woken can wait for the loop's thread, if no other is free.
const yieldInterval = 2 * time.Millisecond

// superviseRests follows a turn. gnet's wait has no time limit, so while sockets
// rest the loop waits here instead, until gnet has an event for it.
func (l *Loop) superviseRests() {
	for r := &l.rests; r.any(); {
		if l.now.Sub(l.yielded) >= yieldInterval {
			l.yielded = l.now
			runtime.Gosched()
		}
		if r.timeLeft() == 0 {
			l.endRests()
		}
		// gnet hears of a task only once, and may have heard already: then it must get back to run it.
		if !r.any() || l.gnetTasks.Load() > 0 || r.readiness.await(r.timeLeft()) {
			return
		}
	}
}

// returnToRests keeps gnet from sleeping through the end of a rest, after a callback that cannot wait.
func (l *Loop) returnToRests() {
	if l.rests.any() {
		l.mu.Lock()
		l.unlockAndWake(true)
	}
}
