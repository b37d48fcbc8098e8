package broker

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
)

// QueueStatus is the answer to a declare.
type QueueStatus struct {
	Name             string
	Ready, Consumers int
}

// DeclareQueue creates a queue, or checks that the one of its name is equivalent. An empty name gets a new one.
func (c *Client) DeclareQueue(def catalog.Queue) (QueueStatus, error) {
	v := c.vhost
	if isReplyName(def.Name) {
		return v.checkReplyQueue(def.Name)
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return QueueStatus{}, v.queueName(def.Name).reserved()
	}
	def.VHost, def.Durable = v.name, def.Durable && !def.Exclusive
	if def.Name == "" {
		def.Name = UniqueName("amq.gen-")
	}
	name := v.queueName(def.Name)
	if err := c.authorize(Configure, name); err != nil {
		return QueueStatus{}, err
	}
	v.counters[queuesDeclared].Add(1)
	v.mu.Lock()
	defer v.mu.Unlock()
	q := v.queues[def.Name]
	if q == nil || q.quorum { // a classic queue from before the default changed can still be declared
		def = v.settings.Load().withDefaultType(def)
	}
	var err error
	if q != nil {
		err = q.checkEquivalent(c, def)
	} else if err = c.authorizeDiversion(name, def.Arguments, "x-dead-letter-exchange"); err == nil {
		q, err = c.createQueue(def)
	}
	if err != nil {
		return QueueStatus{}, err
	}
	return q.declared(), nil
}

func (c *Client) createQueue(def catalog.Queue) (*Queue, error) {
	v := c.vhost
	def.Arguments = slices.Clone(def.Arguments)
	rules, err := v.checkNewQueue(def, !isReserved(def.Name), v.settings.Load(), len(v.queues))
	if err != nil {
		return nil, err
	}
	if def.ID = v.newQueueID(def.Durable); def.Durable {
		if err := v.broker.define(catalog.Put(def)); err != nil {
			return nil, err
		}
	}
	q := v.addQueue(def, rules)
	if v.counters[queuesCreated].Add(1); def.Exclusive {
		if c.exclusive == nil {
			c.exclusive = map[*Queue]struct{}{}
		}
		q.owner, c.exclusive[q] = c, struct{}{}
	}
	return q, nil
}

func checkQuorum(name resource, def catalog.Queue, named bool) error {
	switch {
	case !named:
		return preconditionf("Cannot declare a server-named queue for type rabbit_quorum_queue")
	case def.AutoDelete:
		return preconditionf("invalid property 'auto-delete' for %s", name)
	case def.Exclusive:
		return preconditionf("invalid property 'exclusive-owner' for %s", name)
	case !def.Durable:
		return preconditionf("invalid property 'non-durable' for %s", name)
	}
	return nil
}

func (q *Queue) checkEquivalent(c *Client, def catalog.Queue) error {
	name := q.name()
	switch {
	case def.Exclusive != q.def.Exclusive || def.Exclusive && q.owner != c:
		return q.locked()
	case def.Durable != q.def.Durable:
		return name.inequivalent("durable", def.Durable, q.def.Durable)
	case def.AutoDelete != q.def.AutoDelete:
		return name.inequivalent("auto_delete", def.AutoDelete, q.def.AutoDelete)
	}
	return compareQueueArguments(name, q.quorum, def.Arguments, q.def.Arguments)
}

func (q *Queue) locked() error {
	return Errorf(frame.ResourceLocked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", q)
}

// declared counts as a use of the queue.
func (q *Queue) declared() QueueStatus {
	q.Lock()
	defer q.Unlock()
	q.usedAt = q.vhost.broker.opts.Now()
	q.schedule()
	status := QueueStatus{Name: q.def.Name, Ready: q.Index.Ready().Count, Consumers: len(q.consumers)}
	if q.quorum && q.rules.singleActive {
		status.Consumers = min(status.Consumers, 1)
	}
	return status
}

// CheckQueue is a passive declare.
func (c *Client) CheckQueue(name string) (QueueStatus, error) {
	if isReplyName(name) {
		return c.vhost.checkReplyQueue(name)
	}
	q, err := c.findQueue(name)
	if err != nil {
		return QueueStatus{}, err
	}
	return q.declared(), nil
}

// DeleteQueue deletes a queue, and returns how many messages were ready in it. A missing one is no error.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (int, error) {
	if err := c.CheckQueueAccess(Configure, name); err != nil {
		return 0, err
	}
	v := c.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[name] == nil {
		return 0, nil
	}
	q, err := c.queue(name)
	if err != nil {
		return 0, err
	}
	return v.removeQueue(q, func() error {
		const unsupported = "cannot delete %s. queue.delete operations with %s flag set are not supported by quorum queues"
		switch {
		case q.quorum && ifUnused:
			return Errorf(frame.NotImplemented, unsupported, q, "if-unused")
		case q.quorum && ifEmpty:
			return Errorf(frame.NotImplemented, unsupported, q, "if-empty")
		case ifEmpty && q.Index.Ready().Count > 0:
			return preconditionf("%s not empty", q)
		case ifUnused && len(q.consumers) > 0:
			return preconditionf("%s in use", q)
		}
		return nil
	})
}

// PurgeQueue drops a queue's ready messages, and returns how many there were.
// If durable is true, the purge survives a crash only after Broker.Sync.
func (c *Client) PurgeQueue(name string) (count int, durable bool, err error) {
	q, err := c.readableQueue(name)
	if err != nil {
		return 0, false, err
	}
	q.Lock()
	defer q.Unlock()
	count = q.Index.Ready().Count
	q.purge()
	return count, q.durable && count > 0, nil
}
