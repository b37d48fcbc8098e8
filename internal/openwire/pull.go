package openwire

import (
	"time"

	"github.com/leveretmq/leveret/internal/openwire/codec"
	"github.com/leveretmq/leveret/netio"
)

// pull is a receive by a consumer without prefetch. The client has no timer of its own, so it must get an answer.
type pull struct {
	open, overdue bool
	timer         *time.Timer
}

func (p *pull) end() {
	if p.timer != nil {
		p.timer.Stop()
	}
	*p = pull{}
}

func (c *connection) pull(m *codec.MessagePull) error {
	k, err := c.consumer(m.Consumer)
	if err != nil || k == nil || k.session == nil || k.prefetch > 0 {
		return err
	}
	if k.ended {
		k.sendNothing()
		return nil
	}
	k.pull.end()
	k.pull.open = true
	k.replenish()
	switch {
	case k.browser != nil: // it has a message or its end
	case m.Timeout < 0:
		k.pull.overdue = true
		k.dispatcher.Run()
	case m.Timeout > 0:
		var timer *time.Timer
		expire := netio.TaskFunc(func() {
			if k.pull.timer == timer {
				k.pull.overdue = true
				k.dispatcher.Run()
			}
		})
		timer = time.AfterFunc(time.Duration(min(m.Timeout, maxSpan))*time.Millisecond, func() { c.Net.Loop().Post(expire) })
		k.pull.timer = timer
	}
	return nil
}

// giveUpPull answers that there is no message, unless one is on its way. Dispatch calls it again after that.
func (k *consumer) giveUpPull() {
	if k.waiting {
		return
	}
	w := k.conn.Worker
	if starving, wait := k.session.Drained(w, k.source); starving || k.ended {
		k.session.Grant(w, k.source, -k.credit)
		k.credit = 0
		k.sendNothing()
	} else if wait != nil {
		k.runAfter(wait)
	}
}
