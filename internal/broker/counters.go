package broker

import (
	"math/bits"
	"sync/atomic"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

// Counters count messages since the start, under the names of RabbitMQ's message_stats.
type Counters struct {
	Publish, Confirm, ReturnUnroutable, DropUnroutable uint64
	Deliver, DeliverNoAck, Get, GetNoAck, GetEmpty     uint64
	Redeliver, Ack                                     uint64
}

// DeliverGet is all that has been handed to clients.
func (c Counters) DeliverGet() uint64 { return c.Deliver + c.DeliverNoAck + c.Get + c.GetNoAck }

// counter indexes the arrays of counts. A queue, a session and a vhost each keep a longer prefix.
type counter uint8

const (
	published counter = iota
	delivered
	deliveredNoAck
	fetched
	fetchedNoAck
	fetchedEmpty
	redelivered
	acked
	queueCounters
)

const (
	confirmed = queueCounters + iota
	returned
	dropped
	sessionCounters
)

const (
	connectionsCreated = sessionCounters + iota
	connectionsClosed
	channelsCreated
	channelsClosed
	queuesDeclared
	queuesCreated
	queuesDeleted
	vhostCounters
)

type counts [vhostCounters]uint64

func (n *counts) addAll(counters []atomic.Uint64) {
	for i := range counters {
		n[i] += counters[i].Load()
	}
}

func (n *counts) messages() Counters {
	return Counters{
		Publish: n[published], Confirm: n[confirmed], ReturnUnroutable: n[returned], DropUnroutable: n[dropped],
		Deliver: n[delivered], DeliverNoAck: n[deliveredNoAck], Get: n[fetched], GetNoAck: n[fetchedNoAck], GetEmpty: n[fetchedEmpty],
		Redeliver: n[redelivered], Ack: n[acked],
	}
}

// gauges are the part of a session that other goroutines may read.
type gauges struct {
	counters                     [sessionCounters]atomic.Uint64
	unacked                      atomic.Int64 // with those that an open transaction has settled
	unconfirmed                  atomic.Int64
	uncommitted, acksUncommitted atomic.Int64
	consumers, prefetch          atomic.Int32
	transactional, confirming    atomic.Bool
}

func (s *Session) count(which counter, n int) {
	if n != 0 && !s.shadow {
		s.gauges.counters[which].Add(uint64(n))
		s.client.vhost.counters[which].Add(uint64(n))
	}
}

// SetConfirming notes that the session's publishes are confirmed.
func (s *Session) SetConfirming() { s.gauges.confirming.Store(true) }

// CountConfirms notes how many publishes have just been answered, and how many still wait.
func (s *Session) CountConfirms(answered, unconfirmed int) {
	s.count(confirmed, answered)
	s.gauges.unconfirmed.Store(int64(unconfirmed))
}

// countDeliveries needs the queue's lock. It counts a run of deliveries under the first counter, or the one after it if they need no ack.
func (c *Consumer) countDeliveries(how counter, items []index.Item, lost int) {
	s, count, again := c.session, len(items)-lost, 0
	for i := range items {
		if items[i].Redelivered {
			again++
		}
	}
	if c.autoAck || c.passesOn {
		how++
	} else {
		s.gauges.unacked.Add(int64(count))
	}
	c.queue.counts[how] += uint64(count)
	c.queue.counts[redelivered] += uint64(again)
	s.count(how, count)
	s.count(redelivered, again)
}

// tally is what one session has done during a batch: its publishes to one exchange, or else its settlements.
type tally struct {
	session             *Session
	exchange            *Exchange
	published, enqueued int
	returned, dropped   int
	acked, settled      int
}

// tallies spare each message the atomic counters. They are a direct-mapped
// cache, so that sessions and exchanges which take turns mostly keep their own.
type tallies struct {
	used  uint16
	slots [16]tally
}

func (t *tallies) publishes(s *Session, x *Exchange) *tally {
	i := (s.id + x.id) & 7
	if slot := &t.slots[i]; slot.session == s && slot.exchange == x {
		return slot
	}
	return t.claim(i, s, x)
}

func (t *tallies) settlements(s *Session) *tally {
	i := 8 | s.id&7
	if slot := &t.slots[i]; slot.session == s {
		return slot
	}
	return t.claim(i, s, nil)
}

func (t *tallies) claim(i uint64, s *Session, x *Exchange) *tally {
	slot := &t.slots[i]
	if slot.session != nil {
		slot.report()
	}
	slot.session, slot.exchange, t.used = s, x, t.used|1<<i
	return slot
}

func (t *tallies) report() {
	for ; t.used != 0; t.used &= t.used - 1 {
		t.slots[bits.TrailingZeros16(t.used)].report()
	}
}

func (t *tally) report() {
	s := t.session
	if x := t.exchange; x != nil {
		x.publishIn.Add(uint64(t.published))
		x.publishOut.Add(uint64(t.enqueued))
		s.count(published, t.published)
		s.count(returned, t.returned)
		s.count(dropped, t.dropped)
	} else {
		s.count(acked, t.acked)
		s.gauges.unacked.Add(int64(-t.settled))
	}
	*t = tally{}
}

func (t *tally) settle(count int, verdict Outcome) {
	t.settled += count
	if verdict == Ack {
		t.acked += count
	}
}

func (t *tally) unroutable(p *message.Publishing) {
	if p.Mandatory {
		t.returned++
	} else {
		t.dropped++
	}
}

// gaugeTransaction shows the state of the session's transaction.
func (s *Session) gaugeTransaction() {
	s.gauges.uncommitted.Store(int64(s.tx.messages))
	s.gauges.acksUncommitted.Store(int64(len(s.tx.debts)))
}
