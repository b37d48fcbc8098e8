package broker

import (
	"errors"
	"time"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

// removal plans to take things out of a locked vhost, with all that depends on them, as one change to the catalog.
type removal struct {
	vhost    *VHost
	commands []catalog.Command
	bindings map[binding]struct{}
	// losses counts the bindings that auto-delete exchanges lose.
	losses    map[*Exchange]int
	exchanges map[*Exchange]struct{}
	queues    []*Queue
}

func (r *removal) undefine(def catalog.Definition, durable bool) {
	if r.vhost.broker.catalogues(durable) {
		r.commands = append(r.commands, catalog.Delete(def))
	}
}

func (r *removal) binding(b binding) {
	if _, planned := r.bindings[b]; planned {
		return
	}
	if r.bindings == nil {
		r.bindings, r.losses = map[binding]struct{}{}, map[*Exchange]int{}
	}
	r.bindings[b] = struct{}{}
	r.undefine(b.definition())
	if b.source.def.AutoDelete {
		r.losses[b.source]++
		if r.losses[b.source] == len(b.source.outbound) {
			r.exchange(b.source)
		}
	}
}

func (r *removal) exchange(x *Exchange) {
	if _, planned := r.exchanges[x]; planned {
		return
	}
	if r.exchanges == nil {
		r.exchanges = map[*Exchange]struct{}{}
	}
	r.exchanges[x] = struct{}{}
	for b := range x.outbound {
		r.binding(b)
	}
	for b := range x.inbound {
		r.binding(b)
	}
	r.undefine(x.def, x.def.Durable)
}

func (r *removal) queue(q *Queue) {
	for b := range q.inbound {
		r.binding(b)
	}
	r.queues = append(r.queues, q)
	if isReplyName(q.def.Name) {
		return
	}
	r.undefine(q.def, q.def.Durable)
	if r.vhost.broker.Clustered() {
		r.undefine(catalog.Placement{VHost: q.def.VHost, Name: q.def.Name}, true)
	}
}

// finish empties the queues only after the catalog has their deletion, so that
// no crash can leave a queue that is defined and has lost its messages.
func (r *removal) finish() error {
	v := r.vhost
	if err := v.broker.define(r.commands...); err != nil {
		return err
	}
	for b := range r.bindings {
		b.detach()
	}
	for _, q := range r.queues {
		v.unlinkQueue(q)
	}
	for x := range r.exchanges {
		r.queues = v.unlinkExchange(x, r.queues)
	}
	for _, q := range r.queues {
		q.destroy()
	}
	return nil
}

// unlinkExchange needs mu. It appends the exchange's hidden queue, if it has one.
func (v *VHost) unlinkExchange(x *Exchange, queues []*Queue) []*Queue {
	delete(v.exchanges, x.def.Name)
	v.version++
	for b := range x.outbound {
		b.detach()
	}
	for b := range x.inbound {
		b.detach()
	}
	v.broker.watch.topologyChanged()
	return x.appendHiddenQueue(queues)
}

// unlinkQueue needs mu.
func (v *VHost) unlinkQueue(q *Queue) {
	if v.queues[q.def.Name] == q {
		delete(v.queues, q.def.Name)
		v.roster.note(q.def.Name)
		v.counters[queuesDeleted].Add(1)
	}
	delete(v.replies, q.def.Name)
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	for b := range q.inbound {
		b.detach()
	}
	v.broker.watch.topologyChanged()
}

// removeQueue needs mu. It deletes a queue that this node serves unless veto, which runs under the queue's
// lock and may be nil, objects. It returns how many messages were ready. In a cluster the queue
// is only condemned: it takes no more consumers, and goes once the cluster has agreed.
func (v *VHost) removeQueue(q *Queue, veto func() error) (ready int, err error) {
	c := v.broker.cluster.Load()
	later := c != nil && !isReplyName(q.def.Name)
	q.Lock()
	gone := q.deleted || q.condemned
	if !q.serves() {
		err = errMoved
	} else if veto != nil && !gone {
		err = veto()
	}
	ready = q.Index.Ready().Count
	if err == nil && !gone {
		q.deleted, q.condemned = !later, later
	}
	q.Unlock()
	if err != nil || gone {
		return 0, err
	}
	if later {
		c.spawn(func() { c.execute(q) })
		return ready, nil
	}
	r := removal{vhost: v}
	r.queue(q)
	return ready, r.finish()
}

// execute deletes a condemned queue, unless a change of leader pardons it first.
func (c *cluster) execute(q *Queue) {
	for {
		_, err := c.submit(func() error {
			q.Lock()
			condemned := q.condemned
			q.Unlock()
			if !condemned {
				return nil
			}
			return q.public().undefine()
		})
		if err == nil || !c.pause(time.Second/2, nil) {
			return
		}
	}
}

// undefine is an attempt at deleting a queue, whatever its state.
func (q *Queue) undefine() error {
	v := q.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[q.def.Name] != q {
		return nil
	}
	r := removal{vhost: v}
	r.queue(q)
	return r.finish()
}

// discardQueue needs mu. It is removeQueue for a deletion that no client asked for.
func (v *VHost) discardQueue(q *Queue, still func() bool) {
	_, err := v.removeQueue(q, func() error {
		if still != nil && !still() {
			return errSpared
		}
		return nil
	})
	if err != nil && !errors.Is(err, errSpared) && !errors.Is(err, errMoved) {
		v.broker.log.Error("cannot delete a queue", "queue", q.String(), "error", err)
	}
}

var errSpared = amqperr.Preconditionf("the queue is in use again")
