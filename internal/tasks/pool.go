package tasks

import "sync/atomic"

// maxIdle is how many goroutines a Pool keeps waiting.
const maxIdle = 8

// Pool runs each task at once, on a goroutine that has run others if one is free.
// A new goroutine must grow its stack, which costs more than a small task does.
type Pool struct {
	tasks chan func()
	done  chan struct{}
	idle  atomic.Int32
}

// NewPool returns a Pool that has no goroutines yet.
func NewPool() *Pool { return &Pool{tasks: make(chan func()), done: make(chan struct{})} }

// Go never blocks.
func (p *Pool) Go(task func()) {
	select {
	case p.tasks <- task:
	default:
		go p.serve(task)
	}
}

func (p *Pool) serve(task func()) {
	for ; task != nil; task = p.next() {
		task()
	}
}

// next returns nil if the goroutine is to end.
func (p *Pool) next() func() {
	defer p.idle.Add(-1)
	idle := p.idle.Add(1)
	if idle > maxIdle {
		return nil
	}
	select {
	case task := <-p.tasks:
		return task
	case <-p.done:
		return nil
	}
}

// Close lets the goroutines end. Later tasks still run.
func (p *Pool) Close() { close(p.done) }
