package schedules

import (
	"cmp"
	"slices"
	"time"
)

// checkConsumers holds each consumer's deliveries against what it has asked for, and demands that a ready one is served.
func (l *ledger) checkConsumers() {
	for _, c := range l.connections {
		for i, d := range c.deliveries {
			held := 0
			for _, earlier := range c.deliveries[:i] {
				if earlier.settled > d.at {
					held++
				}
			}
			if c.subscription != nil && c.client.prefetch > 0 && held >= c.client.prefetch {
				l.add("beyond the prefetch of %d: %s", c.client.prefetch, d)
			}
		}
	}
	for _, e := range l.entries {
		if slices.ContainsFunc(e.deliveries, func(d *delivery) bool { return d.conn.client.color != "" && d.conn.client.color != e.color }) {
			l.add("against a selector: %s", e)
		}
		l.checkPrompt(e)
	}
}

// promptness is how long a message may wait for a consumer with room, while nodes only stop or are killed.
const promptness = 2 * patience

func (l *ledger) checkPrompt(e *entry) {
	q := l.q
	if !e.confirmed() || len(e.deliveries) == 0 || q.oneAtATime() || q.groups || q.paused {
		return
	}
	wait := span{e.stored() + e.delay + l.skew(), e.stored() + e.delay + l.skew() + promptness}
	silent := l.during(func(f fault) bool { return f.silences() || f.is(hungDisk, cutLink) })
	if e.deliveries[0].at <= wait.to || anyIn(silent, span{wait.from - lease, wait.to}) || e.deliveries[0].redelivered {
		return
	}
	for _, c := range l.connections {
		ready := c.subscription != nil && c.subscription.answered < wait.from && c.client.prefetch == 0 && c.client.color == ""
		if ready && min(l.gone(c), c.cancelled) > wait.to && !anyIn(l.cutOff(c.node, q), wait) {
			l.add("delivered late: %s\n\twhile %s had room", e, c)
			return
		}
	}
}

// checkOwnership demands that a queue or group with one owner changes hands only once that owner may be gone.
func (l *ledger) checkOwnership() {
	byOwned := map[string][]*delivery{}
	for _, e := range l.entries {
		if l.q.oneAtATime() || e.group != "" {
			byOwned[e.group] = append(byOwned[e.group], e.deliveries...)
		}
	}
	for owned, deliveries := range byOwned {
		slices.SortStableFunc(deliveries, func(a, b *delivery) int { return cmp.Compare(a.at, b.at) })
		for i := 1; i < len(deliveries); i++ {
			before, after := deliveries[i-1], deliveries[i]
			if before.conn != after.conn && l.deposed(before.conn, before.at) > after.at && l.deposed(after.conn, after.at) > after.at && !l.mayStandIn(before, after) {
				l.add("two owners %s: %s\n\t%s", owned, before, after)
				break
			}
		}
	}
	if !l.q.exclusive {
		return
	}
	var earlier []*connection
	for _, c := range l.connections {
		if c.subscription == nil || !c.subscription.succeeded() {
			continue
		}
		for _, other := range earlier {
			if max(c.subscription.answered, other.subscription.answered) < min(l.deposed(c, c.opened), l.deposed(other, other.opened)) {
				l.add("two exclusive consumers: %s and %s", c, other)
			}
		}
		earlier = append(earlier, c)
	}
}

// mayStandIn reports whether one of two deliveries may have gone to a standby while there was no preferred consumer.
func (l *ledger) mayStandIn(before, after *delivery) bool {
	return l.q.preferred && (!before.conn.client.preferred || !after.conn.client.preferred && after.at <= l.calmAfter(before.conn.subscription.answered))
}

// checkOrder demands that the queue keeps messages in their order, and that an owner gets them so.
func (l *ledger) checkOrder() {
	if l.q.consumers == 0 {
		l.checkStoredOrder()
	} else if l.q.singleActive || l.q.exclusive || l.q.groups || l.q.consumers == 1 {
		l.checkDeliveryOrder()
	}
}

// sameWay reports whether two messages came to the queue with nothing that may hold one of them back.
func (l *ledger) sameWay(a, b *entry) bool { return a.delay+b.delay == 0 && !l.q.behindDeduplication }

func (l *ledger) checkStoredOrder() {
	for i, e := range l.contents {
		for _, behind := range l.contents[i+1:] {
			outranks := behind.priority > e.priority && l.q.kind != quorum
			if l.sameWay(e, behind) && (outranks || behind.priority == e.priority && behind.precedes(e)) {
				l.add("stored out of order: %s\n\t%s", e, behind)
				return
			}
		}
	}
}

func (l *ledger) checkDeliveryOrder() {
	fresh := slices.DeleteFunc(slices.Clone(l.entries), func(e *entry) bool { return len(e.deliveries) == 0 || e.deliveries[0].redelivered })
	for _, a := range fresh {
		for _, b := range fresh {
			first, second := a.deliveries[0], b.deliveries[0]
			sameLane := a.group == b.group && (a.priority == b.priority || a.group != "")
			if first.conn == second.conn && sameLane && l.sameWay(a, b) && a.precedes(b) && arrivedBefore(second, first) && !l.mayOvertake(a, first.at) {
				l.add("delivered out of order: %s\n\t%s", a, b)
				return
			}
		}
	}
}

func arrivedBefore(a, b *delivery) bool {
	return a.at < b.at || a.at == b.at && slices.Index(a.conn.deliveries, a) < slices.Index(b.conn.deliveries, b)
}

// mayOvertake reports whether a message may have been on its way to another consumer while later ones were delivered,
// or on its way out of a full queue whose next leader then had room for it.
func (l *ledger) mayOvertake(e *entry, until time.Duration) bool {
	if anyIn(l.disturbed(), span{e.sent, until}) && l.mayDie(e, "maxlen", until) {
		return true
	}
	return slices.ContainsFunc(l.connections, func(c *connection) bool {
		return c.subscription != nil && c != e.deliveries[0].conn && l.deposed(c, c.opened) <= until && l.calmAfter(c.ended()) >= e.sent
	})
}
