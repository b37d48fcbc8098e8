package amqp

import (
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// Alarm implements netio.Handler.
func (c *connection) Alarm() {
	now := c.net.Loop().Now()
	if c.state != running {
		if c.state < running {
			c.logEnd(errHandshakeTimeout)
		}
		c.hangUp()
		return
	}
	if c.heartbeat > 0 {
		if c.net.Reading() && now.Sub(c.net.LastRead()) >= 2*c.heartbeat {
			c.logEnd(fmt.Errorf("missed heartbeats from client, timeout: %v", c.heartbeat))
			c.state = closed
			c.net.Abort()
			return
		}
		if now.Sub(c.net.LastWrite()) >= c.heartbeat/4 && !c.net.Congested() {
			c.net.Commit(frame.AppendHeartbeat(c.net.Buffer()))
		}
	}
	if c.watching && !c.gate.Held() { // while we do not read, the acknowledgements may be waiting for us
		c.enforceConsumerTimeouts(now)
	}
	c.setAlarm()
}

// setAlarm rounds to a grid where it can, so that many idle connections share each wake-up.
func (c *connection) setAlarm() {
	pause := c.heartbeat / 2
	if c.watching && (pause == 0 || pause > time.Second) {
		pause = time.Second
	}
	if pause == 0 {
		c.net.SetAlarm(time.Time{})
		return
	}
	now := c.net.Loop().Now()
	grid := (pause / 8).Truncate(time.Second)
	c.net.SetAlarm(now.Add(now.Add(pause).Truncate(grid).Sub(now.Round(0)))) // as an offset, which keeps the monotonic clock
}

func (c *connection) enforceConsumerTimeouts(now time.Time) {
	c.watching = false
	c.worker()
	for _, ch := range c.channels {
		if ch.closing {
			continue
		}
		if timeout := ch.session.Overdue(now); timeout > 0 {
			c.report(ch, amqperr.Errorf(frame.PreconditionFailed, "delivery acknowledgement on channel %d timed out. "+
				"Timeout value used: %d ms. This timeout value can be configured, see consumers doc guide to learn more",
				ch.id, timeout.Milliseconds()))
		} else if ch.session.Watching() {
			c.watching = true
		}
	}
}

// watch starts the checks for a consumer timeout once a channel has delivered under one.
func (ch *channel) watch() {
	if c := ch.conn; !c.watching && !ch.closing && ch.session.Watching() {
		c.watching = true
		c.setAlarm()
	}
}
