// Package tasks runs background goroutines that stop together.
package tasks

import (
	"context"
	"sync"
	"time"
)

// Group is some goroutines, and the context that ends them.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	stopped bool
	running sync.WaitGroup
}

// NewGroup returns a group that runs until Stop.
func NewGroup() *Group {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context ends at Stop.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs a task on a goroutine of its own, unless Stop has been called.
func (g *Group) Go(task func()) {
	if g.begin() {
		go func() {
			defer g.running.Done()
			task()
		}()
	}
}

// Run is Go on the caller's goroutine. It reports whether the task has run.
func (g *Group) Run(task func()) bool {
	if !g.begin() {
		return false
	}
	defer g.running.Done()
	task()
	return true
}

func (g *Group) begin() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.stopped {
		g.running.Add(1)
	}
	return !g.stopped
}

// Sleep waits for a time, or less if wake, which may be nil, is ready first. It reports false if the group has stopped.
func (g *Group) Sleep(d time.Duration, wake <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-g.ctx.Done():
	}
	return g.ctx.Err() == nil
}

// Stop ends the context, and waits for every task. It may be called again.
func (g *Group) Stop() {
	g.mu.Lock()
	g.stopped = true
	g.mu.Unlock()
	g.cancel()
	g.running.Wait()
}

// Signal wakes one goroutine. Several notices before it looks count as one.
type Signal chan struct{}

// NewSignal returns a Signal with no notice.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks. On nil it does nothing.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
