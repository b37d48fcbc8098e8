package broker

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/store"
)

// leastStep is the smallest change of the wall clock that is followed, in milliseconds. Less may be an error of reading.
const leastStep = 100

// brokerClock gives the time in which deadlines are kept and stored. It is Unix time until the wall clock is
// set, and then goes on at the same pace. The checkpoint records how far the two have come apart, so
// the deadlines keep their meaning after a restart. What leaves the node is in wall time.
type brokerClock struct {
	steady, stepped func() int64
	shift           int64        // from steady time to the broker's
	skew            atomic.Int64 // from wall time to the broker's
}

// resume never starts before the last run's time, as it would on a machine that boots with its clock unset.
func (c *brokerClock) resume(saved store.Clock) {
	steady, stepped := c.steady(), c.stepped()
	c.shift = max(steady+stepped+saved.Skew, saved.Time) - steady
	c.skew.Store(c.shift - stepped)
}

// Now and Skew implement queue.Clock.
func (c *brokerClock) Now() int64  { return c.steady() + c.shift }
func (c *brokerClock) Skew() int64 { return c.skew.Load() }

// wall converts one of the broker's times.
func (c *brokerClock) wall(at int64) int64 { return at - c.skew.Load() }

// followWallClock notices whether the wall clock has been set, and tells the store what to record.
func (b *Broker) followWallClock() {
	c := &b.clock
	skew := c.shift - c.stepped()
	if step := c.skew.Load() - skew; max(step, -step) >= leastStep {
		c.skew.Store(skew)
		b.log.Info("the system's clock has been set; timeouts and deadlines keep their length", "milliseconds", step)
	}
	b.store.SetClock(store.Clock{Time: c.Now(), Skew: c.skew.Load()})
}
