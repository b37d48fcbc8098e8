package segment

import "sync/atomic"

// standby runs background work on one goroutine that stays, or on a new one while that is busy.
// A new one for each sync would grow its stack each time, which costs as much as the write.
type standby struct {
	work    chan func()
	stopped <-chan struct{}
	started atomic.Bool
}

func (s *standby) Go(work func()) {
	if s.started.CompareAndSwap(false, true) {
		go s.serve(work)
		return
	}
	select {
	case s.work <- work:
	default:
		go work()
	}
}

func (s *standby) serve(work func()) {
	for {
		work()
		select {
		case work = <-s.work:
		case <-s.stopped:
			return
		}
	}
}
