package amqp

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/segment"
)

// confirms tracks a channel's publishes until they are acked or nacked, which is always in order.
type confirms struct {
	on, touched, syncing bool
	published, answered  uint64
	batches              []batch  // committed, and not yet answered
	refused              []uint64 // rising
}

type batch struct {
	lastTag uint64
	at      segment.Position
	ticket  *broker.Future
	failed  bool
}

// A token is a channel number over a publish's tag.
const tagBits = 48

func (ch *channel) nextToken() uint64 { return uint64(ch.id)<<tagBits | (ch.confirms.published + 1) }

func (ch *channel) confirmSelect(args []byte) error {
	var m frame.ConfirmSelect
	if err := decode(&m, args); err != nil {
		return err
	}
	if ch.session.Transactional() {
		return amqperr.Errorf(frame.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirms.on = true
	ch.session.SetConfirming()
	return ch.answer(nil, m.NoWait, frame.ConfirmSelectOk{})
}

// confirm answers the publishes of a batch, now or after the sync that covers it.
func (c *connection) confirm(receipt broker.Receipt) {
	for _, refusal := range receipt.Refused {
		if ch := c.channels[uint16(refusal.Token>>tagBits)]; ch != nil && ch.confirms.touched {
			ch.confirms.refused = append(ch.confirms.refused, refusal.Token&(1<<tagBits-1))
		}
	}
	waiting := false
	for _, ch := range c.loop.touched {
		k := &ch.confirms
		if len(receipt.Refused) > 0 {
			slices.Sort(k.refused)
			k.refused = slices.Compact(k.refused)
		}
		k.touched, k.batches = false, append(k.batches, batch{k.published, receipt.At, receipt.Future, receipt.Err != nil})
		ch.flushConfirms()
		if len(k.batches) > 0 {
			waiting = true
			if !k.syncing {
				k.syncing, c.syncing = true, append(c.syncing, ch)
			}
		}
	}
	if waiting {
		receipt.Future.After(c)
	}
	clear(c.loop.touched)
	c.loop.touched = c.loop.touched[:0]
	if waiting && receipt.At != 0 {
		c.server.opts.Broker.AfterSync(receipt.At, c)
	}
}

// Synced implements segment.Waiter.
func (c *connection) Synced(err error) {
	if err != nil {
		failure := err // a copy, so that only a failure allocates
		c.syncFailure.Store(&failure)
	}
	if c.syncPosted.CompareAndSwap(false, true) {
		c.net.Loop().Post((*syncTask)(c))
	}
}

// syncTask answers, on the loop, what a sync has made durable.
type syncTask connection

func (t *syncTask) Run() {
	c := (*connection)(t)
	c.syncPosted.Store(false)
	failure := c.syncFailure.Swap(nil)
	if c.state != running {
		return
	}
	if failure != nil {
		c.server.opts.Logger.Error("cannot sync, so publishes are nacked", "peer", c.net.RemoteAddr(), "error", *failure)
	}
	c.syncing = slices.DeleteFunc(c.syncing, func(ch *channel) bool {
		k := &ch.confirms
		ch.flushConfirms()
		if failure != nil {
			for i := range k.batches {
				k.batches[i].failed = true
			}
			ch.flushConfirms()
		}
		k.syncing = len(k.batches) > 0
		return !k.syncing
	})
}

// flushConfirms answers every batch that is settled, with one ack for each run of successes.
func (ch *channel) flushConfirms() {
	k, done := &ch.confirms, 0
	before, stored := k.answered, k.answered
	for _, b := range k.batches {
		if !b.failed && (!ch.conn.server.opts.Broker.Synced(b.at) || b.ticket.Pending()) {
			break
		}
		if b.failed || b.ticket.Err() != nil {
			ch.ackUpTo(stored)
			ch.sendConfirm(b.lastTag, false)
		} else if refused := b.ticket.Refused(); len(refused) > 0 {
			ch.noteRefused(refused, stored, b.lastTag)
		}
		stored = b.lastTag
		done++
	}
	ch.ackUpTo(stored)
	k.batches = slices.Delete(k.batches, 0, done)
	ch.session.CountConfirms(int(k.answered-before), int(k.published-k.answered))
}

// noteRefused takes the channel's own from refusals that have come late, for the tags after one and up to another.
func (ch *channel) noteRefused(refused []broker.Refusal, after, last uint64) {
	k := &ch.confirms
	for _, refusal := range refused {
		if tag := refusal.Token - uint64(ch.id)<<tagBits; tag > after && tag <= last {
			k.refused = append(k.refused, tag)
		}
	}
	slices.Sort(k.refused)
}

// ackUpTo nacks the refused messages on the way.
func (ch *channel) ackUpTo(last uint64) {
	k := &ch.confirms
	for len(k.refused) > 0 && k.refused[0] <= last {
		ch.sendConfirm(k.refused[0]-1, true)
		ch.sendConfirm(k.refused[0], false)
		k.refused = k.refused[1:]
	}
	ch.sendConfirm(last, true)
}

// sendConfirm answers all that is unanswered up to a tag.
func (ch *channel) sendConfirm(tag uint64, ack bool) {
	k, out := &ch.confirms, ch.conn.net
	if tag <= k.answered {
		return
	}
	if multiple := tag > k.answered+1; ack {
		out.Commit(frame.BasicAck{DeliveryTag: tag, Multiple: multiple}.Append(out.Buffer(), ch.id))
	} else {
		out.Commit(frame.BasicNack{DeliveryTag: tag, Multiple: multiple}.Append(out.Buffer(), ch.id))
	}
	k.answered = tag
}
