package segment

import "sync/atomic"

// backgroundWorker runs work on one long-lived goroutine, or on a new one while that is busy.
// A new one for each sync would grow its stack each time, which costs as much as the write.
type backgroundWorker struct {
	work    chan func()
	stopped <-chan struct{}
	started atomic.Bool
}

func (s *backgroundWorker) Go(work func()) {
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

func (s *backgroundWorker) serve(work func()) {
	for {
		work()
		select {
		case work = <-s.work:
		case <-s.stopped:
			return
		}
	}
}
