package broker

import "github.com/leveretmq/leveret/internal/catalog"

// removal takes things out of a locked vhost, with all that depends on them, as one change to the catalog.
type removal struct {
	vhost    *VHost
	commands []catalog.Command
	queues   []*Queue
	// bereft are auto-delete exchanges that have lost their last binding.
	bereft []*Exchange
}

func (r *removal) binding(b binding) {
	delete(b.source.outbound, b)
	delete(b.destination.inbound, b)
	def, durable := b.definition()
	b.source.table.Unbind(b.destination, b.key, def.Arguments)
	if durable {
		r.commands = append(r.commands, catalog.Delete(def))
	}
	if b.source.def.AutoDelete && len(b.source.outbound) == 0 {
		r.bereft = append(r.bereft, b.source)
	}
}

func (r *removal) exchange(x *Exchange) {
	v := r.vhost
	if v.exchanges[x.def.Name] != x {
		return
	}
	delete(v.exchanges, x.def.Name)
	v.version++
	for b := range x.outbound {
		r.binding(b)
	}
	for b := range x.inbound {
		r.binding(b)
	}
	if x.def.Durable {
		r.commands = append(r.commands, catalog.Delete(x.def))
	}
	if x.held != nil {
		r.queues = append(r.queues, x.held)
	}
}

func (r *removal) queue(q *Queue) {
	if v := r.vhost; v.queues[q.def.Name] == q {
		delete(v.queues, q.def.Name)
		v.roster.note(q.def.Name)
		v.counters[queuesDeleted].Add(1)
	}
	delete(r.vhost.replies, q.def.Name)
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	for b := range q.inbound {
		r.binding(b)
	}
	if q.def.Durable {
		r.commands = append(r.commands, catalog.Delete(q.def))
	}
	r.queues = append(r.queues, q)
}

// finish empties the queues only after the catalog has their deletion, so that
// no crash can leave a queue that is defined and has lost its messages.
func (r *removal) finish() error {
	r.vhost.broker.watch.topologyChanged()
	for i := 0; i < len(r.bereft); i++ {
		r.exchange(r.bereft[i])
	}
	if err := r.vhost.broker.define(r.commands...); err != nil {
		return err
	}
	for _, q := range r.queues {
		q.destroy()
	}
	return nil
}

// removeQueue needs mu. It deletes a queue unless veto, which runs under the
// queue's lock and may be nil, objects. It returns how many messages were ready.
func (v *VHost) removeQueue(q *Queue, veto func() error) (ready int, err error) {
	q.Lock()
	if veto != nil && !q.deleted {
		err = veto()
	}
	gone := q.deleted
	ready, q.deleted = q.Index.Ready().Count, gone || err == nil
	q.Unlock()
	if err != nil || gone {
		return 0, err
	}
	r := removal{vhost: v}
	r.queue(q)
	return ready, r.finish()
}

// discardQueue needs mu. It is removeQueue for a deletion that no client asked for.
func (v *VHost) discardQueue(q *Queue, still func() bool) {
	spared := false
	_, err := v.removeQueue(q, func() error {
		if spared = still != nil && !still(); spared {
			return errSpared
		}
		return nil
	})
	if err != nil && !spared {
		v.broker.log.Error("cannot delete a queue", "queue", q.String(), "error", err)
	}
}

var errSpared = preconditionf("the queue is in use again")
