package segment

// standby runs background work on goroutines that stay. A new one for each
// sync would grow its stack each time, which costs as much as the write.
type standby struct {
	work    chan func()
	stopped <-chan struct{}
}

func (s standby) Go(work func()) {
	select {
	case s.work <- work:
	default:
		go s.serve(work)
	}
}

func (s standby) serve(work func()) {
	for {
		work()
		select {
		case work = <-s.work:
		case <-s.stopped:
			return
		}
	}
}
