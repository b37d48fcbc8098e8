package broker

import (
	"math/bits"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
)

// Counters count messages since the start, under the names of RabbitMQ's message_stats.
type Counters struct {
	Publish, Confirm, ReturnUnroutable, DropUnroutable uint64
	Deliver, DeliverNoAck, Get, GetNoAck, GetEmpty     uint64
	Redeliver, Ack                                     uint64
}

// DeliverGet is all that has been handed to clients.
func (c Counters) DeliverGet() uint64 { return c.Deliver + c.DeliverNoAck + c.Get + c.GetNoAck }

// counter indexes the arrays of counts. They begin with a queue's, to which a session and a vhost each add some.
type counter uint8

const (
	confirmed = counter(queue.Counters) + iota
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
		Publish: n[queue.Published], Confirm: n[confirmed], ReturnUnroutable: n[returned], DropUnroutable: n[dropped],
		Deliver: n[queue.Delivered], DeliverNoAck: n[queue.DeliveredNoAck], Get: n[queue.Fetched], GetNoAck: n[queue.FetchedNoAck], GetEmpty: n[queue.FetchedEmpty],
		Redeliver: n[queue.Redelivered], Ack: n[queue.Acked],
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
	if n != 0 && !s.proxy {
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

// countDeliveries takes queue.Delivered or queue.Fetched.
func (s *Session) countDeliveries(how queue.Counter, autoAck bool, count, redelivered int) {
	if !autoAck {
		s.gauges.unacked.Add(int64(count))
	}
	s.count(counter(how.For(autoAck)), count)
	s.count(counter(queue.Redelivered), redelivered)
}

func countIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// tally is what one session has done during a batch: its publishes to one exchange, or else its deliveries and settlements.
type tally struct {
	session             *Session
	exchange            *Exchange
	published, enqueued int
	returned, dropped   int
	acked               int
	unacked             int // the change in that gauge
	delivered           [queue.Redelivered + 1]int32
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

func (t *tallies) consumes(s *Session) *tally {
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
		s.count(counter(queue.Published), t.published)
		s.count(returned, t.returned)
		s.count(dropped, t.dropped)
	} else {
		s.count(counter(queue.Acked), t.acked)
		s.gauges.unacked.Add(int64(t.unacked))
		for which, n := range t.delivered {
			s.count(counter(which), int(n))
		}
	}
	*t = tally{}
}

// deliver is countDeliveries for one message of many.
func (t *tally) deliver(how queue.Counter, autoAck, redelivered bool) {
	t.unacked += countIf(!autoAck)
	t.delivered[how.For(autoAck)]++
	t.delivered[queue.Redelivered] += int32(countIf(redelivered))
}

func (t *tally) settle(count int, outcome Outcome) {
	t.unacked -= count
	if outcome == Ack {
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
	s.gauges.acksUncommitted.Store(int64(len(s.tx.taken)))
}
