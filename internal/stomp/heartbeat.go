package stomp

import (
	"fmt"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

// missedBeats is how many intervals of silence end a connection. Timers in browsers run late.
const missedBeats = 3

// Alarm implements netio.Handler.
func (c *connection) Alarm() {
	if c.state != running {
		c.report(fatalf("Bad CONNECT", "No CONNECT frame came in time"), nil)
		return
	}
	now := c.net.Loop().Now()
	if c.expectEvery > 0 && c.net.Reading() && now.Sub(c.net.LastRead()) >= missedBeats*c.expectEvery {
		c.logEnd(fmt.Errorf("missed heart-beats from client, interval: %v", c.expectEvery))
		c.state = ending
		c.net.Abort()
		return
	}
	if c.sendEvery > 0 && now.Sub(c.net.LastWrite()) >= c.sendEvery/4 && !c.net.Congested() {
		c.net.Commit(append(c.net.Buffer(), '\n'))
	}
	if c.watching && !c.gate.Held() { // while we do not read, the acknowledgements may be waiting for us
		if timeout := c.session.Overdue(now); timeout > 0 {
			c.report(amqperr.Errorf(frame.PreconditionFailed, "delivery acknowledgement timed out. Timeout value used: %d ms", timeout.Milliseconds()), nil)
			return
		}
		c.watching = c.session.Watching()
	}
	c.setAlarm()
}

func (c *connection) setAlarm() {
	var pause time.Duration
	if c.watching {
		pause = time.Second
	}
	for _, need := range [...]time.Duration{c.sendEvery / 2, c.expectEvery} {
		if need > 0 && (pause == 0 || need < pause) {
			pause = need
		}
	}
	if pause == 0 {
		c.net.SetAlarm(time.Time{})
	} else {
		c.net.SetAlarm(c.net.Loop().Now().Add(pause))
	}
}
