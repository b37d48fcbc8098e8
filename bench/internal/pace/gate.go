package pace

import "sync"

// Gate is a semaphore whose takers accept less than they ask for.
type Gate struct {
	mu      sync.Mutex
	changed sync.Cond
	credit  int
	cost    int
	closed  bool
}

// NewGate returns a gate that lets n messages through, each of which must then
// be paid back with cost units: one for each queue that it reaches.
func NewGate(n, cost int) *Gate {
	g := &Gate{credit: n * cost, cost: cost}
	g.changed.L = &g.mu
	return g
}

// Take waits for credit and returns from 1 to limit messages' worth, or 0 once
// the gate is closed. A nil gate is always open.
func (g *Gate) Take(limit int) int {
	if g == nil {
		return limit
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.credit < g.cost && !g.closed {
		g.changed.Wait()
	}
	if g.closed {
		return 0
	}
	n := min(limit, g.credit/g.cost)
	g.credit -= n * g.cost
	if g.credit >= g.cost {
		g.changed.Signal()
	}
	return n
}

// Give pays back units of credit.
func (g *Gate) Give(units int) {
	if g == nil || units == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.credit += units
	if g.credit >= g.cost {
		g.changed.Signal()
	}
}

// Refund undoes the taking of n messages.
func (g *Gate) Refund(n int) {
	if g != nil {
		g.Give(n * g.cost)
	}
}

// Close turns away every taker, present and future.
func (g *Gate) Close() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.changed.Broadcast()
}
