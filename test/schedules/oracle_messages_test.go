package schedules

import (
	"cmp"
	"slices"
	"time"
)

func (l *ledger) check(drained bool) {
	for _, e := range l.entries {
		l.checkAdmission(e)
		l.checkRepeats(e)
		l.checkDeaths(e)
		l.checkTimes(e)
		if drained {
			l.checkFate(e)
		}
	}
	l.checkTransactions(drained)
	l.checkDeduplication(drained)
	l.checkConsumers()
	l.checkOwnership()
	l.checkOrder()
}

func (q *queue) exceeds(count, bytes int) bool {
	return q.maxLength > 0 && count > q.maxLength || q.maxBytes > 0 && bytes > q.maxBytes
}

// takes reports whether the queue's own selector lets a message in.
func (q *queue) takes(m *message) bool { return q.color == "" || q.color == m.color }

func (l *ledger) checkAdmission(e *entry) {
	if e.seen() && (e.request.what == rollingBack || !l.q.takes(e.message)) {
		l.add("not to be stored: %s", e)
	}
	if e.request.refusal == "" || e.request.what != publishing || l.mayBeDeleted(l.q) || l.q.source != nil {
		return
	}
	switch {
	case l.mayRefuse(e.request, l.q):
	case e.exchange != "" && !l.q.fansOut && l.mayRefuse(e.request, nil):
	case l.q.rejects() && l.mayOverflow(e, e.request.answered, func(other *entry) bool { return other.seen() || other.request.refusal == "" }):
	case e.key != "" && l.mayBeDuplicate(e):
	default:
		l.add("nacked: %s", e)
	}
}

// mayRepeat reports whether a dead letter may have been stored twice within a time. As on a lone node,
// a classic queue does not remember through a restart which letters it has sent.
func (l *ledger) mayRepeat(s span) bool {
	interrupted := anyIn(l.during(fault.unplanned), s) || anyIn(l.noMajority(), s)
	return interrupted && anyIn(l.homeEnded(l.q), s)
}

// checkRepeats demands that a message is in one place at a time, and moves on only for a reason.
func (l *ledger) checkRepeats(e *entry) {
	if e.copies > 1 {
		l.add("stored twice: %s", e)
	}
	for i, d := range e.deliveries {
		for _, later := range e.deliveries[i+1:] {
			if !l.mayFollow(d, later) && !l.mayFollow(later, d) {
				l.add("delivered twice: %s", e)
				return
			}
		}
		if i > 0 && !d.redelivered && !l.mayBeStale(d) {
			l.add("not marked as redelivered: %s", e)
		}
		stillHeld := d.settled == never && d.conn.ended() == never
		if stillHeld && l.successor(e, i) != nil {
			l.add("taken from a consumer that was not told: %s", e)
		}
	}
	if len(e.deliveries) > 0 && e.deliveries[0].redelivered && l.unseenReturns(e, e.deliveries[0].at) == 0 {
		l.add("marked as redelivered: %s", e)
	}
}

// mayBeStale reports whether a delivery may have been taken back before it reached its client.
func (l *ledger) mayBeStale(d *delivery) bool { return l.displaced(d.conn, d.at) <= d.at }

// successor returns the first delivery that was surely made after one of a message's, or nil.
func (l *ledger) successor(e *entry, i int) *delivery {
	for _, d := range e.deliveries[i+1:] {
		if !l.mayBeStale(d) {
			return d
		}
	}
	return nil
}

func (l *ledger) mayFollow(first, second *delivery) bool { return l.returned(first) <= second.at }

// unseenReturns bounds how often, up to a time, a message has been sent toward a consumer and come back with no client seeing it.
func (l *ledger) unseenReturns(e *entry, until moment) (count int) {
	for _, c := range l.connections {
		consumes := c.subscription != nil || c.client.polls()
		if lost := l.deposed(c, max(c.opened, e.sent)); consumes && lost <= until && l.calmAfter(c.ended()) >= e.sent {
			count++
		}
	}
	for _, f := range l.faults {
		if (f.crashes() || f.ends() && f.hitsHome(l.q)) && f.felt().overlaps(span{e.sent, until}) {
			count++
		}
	}
	return count
}

// checkFate demands that a confirmed message is where it belongs, once the consumers have acknowledged all that they can get.
func (l *ledger) checkFate(e *entry) {
	if e.copies > 0 {
		if l.wanted(e) || l.ttlOf(e) < forever {
			l.add("stuck: %s", e)
		}
		return
	}
	acked := slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.outcome == ack })
	switch {
	case acked, len(e.deaths) > 0, !l.q.takes(e.message):
	case !e.confirmed() && (!e.seen() || anyIn(l.homeEnded(l.q), span{e.sent, l.calmAfter(e.sent)})): // a classic queue delivers before it syncs
	case l.q.behindDeduplication && !e.seen(): // checkDeduplication looks for its original
	case l.mayBePurged(e), l.q.autoAck && l.unseenReturns(e, l.now()) > 0:
	case l.q.deadLetters == nil && slices.ContainsFunc(reasons, func(reason string) bool { return l.mayDie(e, reason, l.now()) }):
	default:
		l.add("lost: %s", e)
	}
}

func (l *ledger) wanted(e *entry) bool {
	return l.q.consumers > 0 && slices.ContainsFunc(l.everyone, func(c *client) bool {
		return c.subscription.queue == l.q.name && (c.color == "" || c.color == e.color)
	})
}

func (l *ledger) mayBePurged(e *entry) bool {
	return slices.ContainsFunc(l.purges, func(r *request) bool {
		during := span{max(r.sent, e.sent), r.answered}
		if !r.succeeded() {
			during.to = l.calmAfter(min(r.answered, r.conn.ended()))
		}
		return during.from <= during.to && !slices.ContainsFunc(e.taken, func(s span) bool { return s.from < during.from && during.to < s.to })
	})
}

var reasons = []string{"rejected", "expired", "maxlen", "delivery_limit"}

func (l *ledger) checkDeaths(e *entry) {
	refusedTwice := l.q.overflow == rejectPublishDLX && e.resent()
	if len(e.deaths) > 1 && !refusedTwice && !l.mayRepeat(span{e.sent, l.calmAfter(e.died)}) {
		l.add("dead-lettered twice: %s", e)
	}
	for i, reason := range e.deaths {
		by := e.died
		if i > 0 {
			by = l.now()
		}
		if !l.mayDie(e, reason, by) {
			l.add("dead-lettered as %s: %s", reason, e)
		}
	}
	reappeared := slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.at > e.died+lag && !l.mayBeStale(d) })
	if reappeared && !l.mayRepeat(span{e.sent, l.calmAfter(e.died)}) {
		l.add("delivered after its death: %s", e)
	}
}

// mayDie reports whether a rule may have taken a message out of its queue by a time.
func (l *ledger) mayDie(e *entry, reason string, by moment) bool {
	free := func(since moment) bool {
		return !slices.ContainsFunc(e.taken, func(s span) bool { return s.from < since && by < s.to })
	}
	switch reason {
	case "rejected":
		return slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.outcome == reject && d.settled <= by })
	case "expired":
		return e.sent+l.ttlOf(e)-l.skew()-time.Millisecond <= by && free(l.firstChance(e, by))
	case "delivery_limit":
		return l.q.deliveryLimit > 0 && len(e.deliveries)+l.unseenReturns(e, by) > l.q.deliveryLimit && free(l.firstChance(e, by))
	case "maxlen":
		if l.q.overflow == rejectPublishDLX {
			return !e.confirmed() || e.resent()
		}
		return l.q.dropsHead() && free(l.firstChance(e, by)) && l.mayOverflow(e, by, func(other *entry) bool { return !l.surelyAhead(other, e) })
	}
	return false
}

// firstChance returns the time before which a delivery rules out that its message died. After a crash a dead letter may be delivered again.
func (l *ledger) firstChance(e *entry, by moment) moment {
	if len(e.deaths) > 0 {
		return min(firstIn(l.during(fault.unplanned), e.sent), by)
	}
	return by
}

func (l *ledger) ttlOf(e *entry) time.Duration {
	return min(cmp.Or(e.ttl, forever), cmp.Or(l.q.ttl, forever))
}

// surelyAhead reports whether a queue that drops its head would drop one message before another.
func (l *ledger) surelyAhead(a, b *entry) bool {
	return l.q.retryDelay == 0 && a.priority == b.priority && (!l.q.priorities || !l.q.groups) && a.precedes(b)
}

// precedes reports whether a message was stored before another, if both were stored.
func (e *entry) precedes(other *entry) bool {
	resent := e.resent() || other.resent()
	return e.stored() < other.sent || e.request.conn == other.request.conn && e.number < other.number && !resent
}

// mayOverflow reports whether, at some moment up to a time, a message and those that count may have been too many for the queue.
func (l *ledger) mayOverflow(e *entry, until moment, counts func(*entry) bool) bool {
	var others []*entry
	moments := []moment{e.sent}
	for _, other := range l.entries {
		if other == e || other.sent <= until && counts(other) {
			others = append(others, other)
			moments = append(moments, other.sent)
			for _, s := range other.taken {
				moments = append(moments, s.to)
			}
		}
	}
	return slices.ContainsFunc(moments, func(at moment) bool {
		if at < e.sent || at > until {
			return false
		}
		count, bytes := 0, 0
		for _, other := range others {
			if l.mayBeReady(other, at) {
				count, bytes = count+1, bytes+len(other.body)
			}
		}
		return l.q.exceeds(count, bytes)
	})
}

func (l *ledger) mayBeReady(e *entry, at moment) bool {
	if at < e.sent || e.died < never && at > l.calmAfter(e.died) {
		return false
	}
	// A dead letter that waits for its target takes up room.
	if l.q.deadLetters != nil && len(e.deliveries) > 0 && e.deliveries[len(e.deliveries)-1].outcome == reject && at >= e.deliveries[len(e.deliveries)-1].settled {
		return true
	}
	return !slices.ContainsFunc(e.taken, func(s span) bool { return s.from < at && at < s.to })
}

// checkTimes holds deliveries against delays, TTLs, pauses, purges and the delivery limit.
func (l *ledger) checkTimes(e *entry) {
	const rounding = 2 * time.Millisecond
	requeues := 0
	for i, d := range e.deliveries {
		if d.at < e.sent+e.delay-l.skew()-rounding {
			l.add("delivered before its delay: %s", e)
		}
		if expiry := e.stored() + e.delay + l.ttlOf(e) + l.skew(); e.delay == 0 && expiry < d.at && l.calmAfter(expiry) < d.at {
			l.add("delivered after its TTL: %s", e)
		}
		if slices.ContainsFunc(l.q.pauses, func(p pause) bool { return l.calmAfter(p.from) < d.at && d.at < p.to }) {
			l.add("delivered during a pause: %s", e)
		}
		if l.q.deliveryLimit > 0 && requeues > l.q.deliveryLimit && !l.mayRepeat(span{e.sent, d.at}) && !anyIn(l.homeEnded(l.q), span{e.sent, d.at}) {
			l.add("delivered beyond its limit: %s", e)
		}
		if d.outcome == requeue && l.counts(d) {
			requeues++
			if next := l.successor(e, i); next != nil && l.q.retryDelay > 0 && next.at < d.settled+l.q.retryDelay-l.skew()-rounding {
				l.add("retried early: %s", e)
			}
		}
	}
	for _, r := range l.purges {
		if r.succeeded() && e.stored() < r.sent && e.delay == 0 && e.copies > 0 && l.q.consumers == 0 && l.ttlOf(e) == forever && !l.q.bounded() {
			l.add("not purged by %s: %s", r, e)
		}
	}
}

func (l *ledger) mayBeDuplicate(e *entry) bool {
	return slices.ContainsFunc(l.entries, func(other *entry) bool {
		if other == e || other.key != e.key || other.sent > e.request.answered {
			return false
		}
		if l.q.behindDeduplication { // it is nacked only while its original is not stored
			return l.calmAfter(min(other.request.answered, other.request.conn.ended())) >= e.sent
		}
		return !slices.ContainsFunc(other.deliveries, func(d *delivery) bool {
			return d.outcome == ack && l.counts(d) && l.calmAfter(d.settled) < e.sent
		})
	})
}

func (l *ledger) checkDeduplication(drained bool) {
	for i, e := range l.entries {
		if e.key == "" {
			continue
		}
		sameKey := func(other *entry) bool { return other != e && other.key == e.key }
		for _, other := range l.entries[:i] {
			switch {
			case !sameKey(other):
			case l.q.deduplicates && e.confirmed() && other.confirmed() && l.surelyQueued(e).overlaps(l.surelyQueued(other)),
				l.q.behindDeduplication && e.seen() && other.seen() && l.keyStored(e) && l.keyStored(other):
				l.add("duplicate stored: %s\n\t%s", other, e)
			}
		}
		if drained && l.q.behindDeduplication && e.confirmed() && !e.seen() && !l.q.dropsUnseen() &&
			!slices.ContainsFunc(l.entries, func(other *entry) bool { return sameKey(other) && other.seen() }) {
			l.add("lost as a duplicate of nothing: %s", e)
		}
	}
}

// keyStored reports whether a deduplicating exchange has surely kept the key of a message. As on one node, a crash can part the two.
func (l *ledger) keyStored(e *entry) bool {
	return e.confirmed() && !slices.ContainsFunc(l.faults, func(f fault) bool { return f.unplanned() && f.overlaps(span{e.sent, e.stored()}) })
}

// surelyQueued returns a time in which a confirmed message was in its queue, ready or held. It may be empty.
func (l *ledger) surelyQueued(e *entry) span {
	until := e.sent
	if e.copies > 0 && l.ttlOf(e) == forever {
		until = l.now()
	}
	for _, d := range e.deliveries {
		if d.conn.client.autoAck { // it had left before the client saw it
			break
		}
		until = max(until, min(d.settled, l.displaced(d.conn, d.at), l.now()))
		if d.settled != never || l.q.deliveryLimit > 0 {
			until = min(d.settled, l.displaced(d.conn, d.at), l.now())
			break
		}
	}
	if until <= e.stored() {
		return span{never, -never}
	}
	return span{e.stored(), until - 1}
}
