package front

import (
	"fmt"
	"time"
)

// Heartbeat is what a client and we have agreed on. A zero duration turns that direction off.
type Heartbeat struct {
	// Send is the longest that we may be silent.
	Send time.Duration
	// Expect is the longest that the client should be silent, and Timeout is the silence that ends the connection.
	Expect, Timeout time.Duration
	// From, if set, is when the client's silence begins to matter.
	From time.Time
}

const (
	// consumerTimeoutCheck is how often a running consumer timeout is looked at.
	consumerTimeoutCheck = time.Second
	// longestTimer keeps credentials that expire centuries from now within a time.Duration.
	longestTimer = 24 * time.Hour
)

// SetHeartbeat starts heartbeats, which go on until the connection ends.
func (c *Conn) SetHeartbeat(h Heartbeat) {
	c.heartbeat = h
	c.setTimer()
}

// SetDeadline bounds the rest of the handshake or, after End, the wait for the client's last words.
func (c *Conn) SetDeadline(timeout time.Duration) {
	c.deadline = c.Now().Add(timeout)
	c.setTimer()
}

func (c *Conn) onTimer() {
	now := c.Now()
	c.setWorkerTime()
	if !c.deadline.IsZero() && !now.Before(c.deadline) {
		c.deadline = time.Time{}
		c.deadlinePassed()
	} else if !c.Ended() {
		c.checkHeartbeats(now)
		if !c.Held() { // while we do not read, the acknowledgements may be waiting for us
			c.checkConsumerTimeouts(now)
		}
	}
	c.setTimer()
}

func (c *Conn) deadlinePassed() {
	switch c.phase {
	case handshaking:
		c.protocol.CloseWith(ErrHandshakeTimeout)
	case running:
		c.protocol.CloseWith(errExpired)
	default:
		c.Close()
	}
}

func (c *Conn) checkHeartbeats(now time.Time) {
	h := &c.heartbeat
	switch {
	case h.Timeout > 0 && c.Reading() && now.Sub(c.Net.LastRead()) >= h.Timeout && now.After(h.From):
		c.LogClose(fmt.Errorf("missed heartbeats from client, timeout: %v", h.Expect))
		c.Abort()
	// The timer comes every half of Send, so the longest silence is three quarters of it.
	case h.Send > 0 && now.Sub(c.Net.LastWrite()) >= h.Send/4 && !c.Net.Congested():
		c.protocol.SendHeartbeat()
	}
}

func (c *Conn) setTimer() {
	at := c.deadline
	if latest := c.Now().Add(longestTimer); at.After(latest) {
		at = latest
	}
	if pause := c.checkInterval(); pause > 0 {
		check := onGrid(c.Now(), pause)
		if at.IsZero() || check.Before(at) {
			at = check
		}
	}
	c.Net.SetTimer(at)
}

// checkInterval returns the time between checks of heartbeats and consumer timeouts, or zero if none is needed.
func (c *Conn) checkInterval() (pause time.Duration) {
	if c.Ended() {
		return 0
	}
	if len(c.watched) > 0 {
		pause = consumerTimeoutCheck
	}
	for _, need := range [...]time.Duration{c.heartbeat.Send / 2, c.heartbeat.Expect} {
		if need > 0 && (pause == 0 || need < pause) {
			pause = need
		}
	}
	return pause
}

// onGrid shortens a long pause by up to an eighth, so that many idle connections share each wake-up.
func onGrid(now time.Time, pause time.Duration) time.Time {
	grid := (pause / 8).Truncate(time.Second)
	return now.Add(now.Add(pause).Truncate(grid).Sub(now.Round(0))) // as an offset, which keeps the monotonic clock
}
