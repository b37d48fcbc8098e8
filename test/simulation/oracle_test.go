package simulation

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/check"
	"github.com/leveretmq/leveret/internal/simdisk"
)

// claim is what clients know of one message in one family.
type claim struct {
	testMessage
	family *family
	rank   int // in the order of enqueueing

	durable, confirmed bool
	// live counts the copies that no client has settled, and doubtful those whose settling may not be durable.
	live, doubtful int

	// Of the family's first queue.
	deliveries, returns, durableReturns int
	notBefore, retryAt                  int64
}

type claimKey struct {
	family string
	id     int
}

func (c *claim) key() claimKey { return claimKey{c.family.name, c.id} }

func (c *claim) settle() {
	if c.live > 0 { // its queue may have been deleted
		c.live, c.doubtful = c.live-1, c.doubtful+1
	}
}

// transaction is one that was committed in this life.
type transaction struct{ published, acked []*claim }

// lane is where first deliveries keep their order.
type lane struct {
	queue    string
	priority uint8
}

// inspect checks a delivery against all that came before it, and changes only order.
func (r *run) inspect(queue string, d *broker.Delivery, now int64, order map[lane]int) *claim {
	var p frame.Properties
	must(p.Decode(d.Properties))
	id, _ := strconv.Atoi(string(p.MessageID))
	c := r.claims[claimKey{strings.TrimSuffix(queue, deadSuffix), id}]
	switch {
	case c == nil:
		failf("%s delivered message %q, which it never took or is rid of", queue, p.MessageID)
	case !bytes.Equal(d.Body, c.body()) || p.Priority != c.priority || (p.DeliveryMode == 2) != c.persistent:
		failf("%s delivered message %d altered", queue, id)
	case queue != c.family.name:
		if _, ok := p.Headers.Get("x-death"); !ok {
			failf("dead letter %d in %s has no x-death", id, queue)
		}
		return c
	case now < max(c.notBefore, c.retryAt):
		failf("%s delivered message %d early", queue, id)
	case c.family.delayed: // whose copies are released in no set order
	case c.deliveries > 0 && !d.Redelivered:
		failf("%s repeated message %d without saying so", queue, id)
	case c.deliveries == 0:
		at := lane{queue: queue}
		if queue == "priority" {
			at.priority = c.priority
		}
		if order[at] > c.rank {
			failf("%s delivered message %d out of order", queue, id)
		}
		order[at] = c.rank
	}
	if queue == "quorum" {
		header, _ := p.Headers.Get("x-delivery-count")
		if count, _ := header.Int(); count < int64(c.durableReturns) || count > int64(c.deliveries) {
			failf("message %d has delivery count %d, want %d to %d", id, count, c.durableReturns, c.deliveries)
		}
	}
	return c
}

// findings are what draining a disk has shown.
type findings struct {
	copies map[*claim]int
	exists map[*family]bool
}

// audit uses up a copy of the disk.
func (r *run) audit(disk *simdisk.Disk, now int64) findings {
	if r.rng.IntN(4) == 0 && !r.noSync {
		report, err := check.Verify(disk.Dir("catalog"), disk.Dir("messages"), nil)
		must(err)
		if report.Damaged() {
			failf("check found damage: %+v", report)
		}
	}
	m, err := boot(disk, now, r.rng.Uint64(), r.noSync)
	must(err)
	found := findings{map[*claim]int{}, map[*family]bool{}}
	session, order := m.client.NewSession(polled{}), map[lane]int{}
	m.pass(60_000) // all delays and deadlines
	m.quiesce()
	for _, f := range r.families {
		_, err := m.client.CheckQueue(f.name)
		found.exists[f] = err == nil
		if err != nil {
			continue
		}
		for _, queue := range f.queues() {
			for more := true; more; {
				more = false
				wait, err := session.Get(m.worker, queue, false, func(d *broker.Delivery, _ int) {
					found.copies[r.inspect(queue, d, m.now, order)]++
					more = true
				})
				must(err)
				more = more || wait != nil
				m.quiesce()
			}
		}
	}
	return found
}

func (r *run) judge(found findings, clean bool) {
	for _, f := range r.families {
		if (f.sure || clean) && found.exists[f] != (!f.deleted && !f.volatile) {
			failf("queue %s: exists is %v after a restart", f.name, found.exists[f])
		}
	}
	for _, c := range r.ranked {
		least, most := 0, c.live+c.doubtful
		switch {
		case !c.durable:
			most = 0
		case clean && !r.faulted:
			least, most = c.live, c.live
		case c.confirmed || clean:
			least = c.live
		}
		if c.durable && c.family.relays() && !clean {
			most *= 2
		}
		if c.durable && c.family.relays() && r.faulted { // the original's settling may have found no room
			most += 2
		}
		if count := found.copies[c]; count < least {
			failf("%s lost message %d, which was confirmed", c.family.name, c.id)
		} else if count > most {
			failf("%s has %d of message %d, want at most %d", c.family.name, count, c.id, most)
		}
	}
	for _, t := range r.transactions {
		t.judge(found)
	}
}

func (t transaction) judge(found findings) {
	var kept, lost *claim
	for _, c := range t.published {
		if found.copies[c] > 0 {
			kept = c
		} else if c.durable && c.live > 0 && found.exists[c.family] { // its declaration may not have been durable
			lost = c
		}
	}
	for _, c := range t.acked {
		if !c.durable || !c.confirmed || c.family.relays() || c.family.temporary {
			continue
		}
		if found.copies[c] == 0 {
			kept = c
		} else {
			lost = c
		}
	}
	if kept != nil && lost != nil {
		failf("a transaction took effect for %v and not for %v", kept.key(), lost.key())
	}
}

// learn takes what a finished recovery has found as promised from now on.
func (r *run) learn(found findings) {
	all := r.ranked
	r.ranked, r.transactions, r.order = nil, nil, map[lane]int{}
	for _, c := range all {
		count := found.copies[c]
		if count == 0 {
			delete(r.claims, c.key())
			continue
		}
		c.live, c.doubtful, c.confirmed, c.returns = count, 0, true, c.durableReturns
		c.retryAt, r.ranked = 0, append(r.ranked, c)
	}
	var families []*family
	for _, f := range r.families {
		f.sure, f.deleted = true, false
		if found.exists[f] || !f.temporary {
			families = append(families, f)
		}
	}
	r.families = families
}
