package broker

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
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
		return c.checkReplyQueue(def.Name)
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return QueueStatus{}, v.queueName(def.Name).Reserved()
	}
	def.VHost, def.Durable = v.name, def.Durable && !def.Exclusive
	if def.Name == "" {
		def.Name = UniqueName("amq.gen-")
	}
	name := v.queueName(def.Name)
	if err := c.authorize(Configure, name); err != nil {
		return QueueStatus{}, err
	}
	def = c.limitVirtualTopic(def)
	v.counters[queuesDeclared].Add(1)
	if def.Exclusive && v.broker.Clustered() {
		def.ID = v.newQueueID(false)
		v.broker.cluster.Load().claim(def.ID, c)
		defer v.broker.cluster.Load().claim(def.ID, nil)
	} else {
		def.ID = 0
	}
	return c.declare(def.Name, func() (*Queue, error) { return c.findOrCreate(name, def) })
}

// declare returns the status of the queue that find finds. If that is being deleted, the objection to it no longer holds, so it looks again.
func (c *Client) declare(name string, find func() (*Queue, error)) (status QueueStatus, err error) {
	err = c.agree(func() error {
		q, err := find()
		status = (QueueStatus{Name: name})
		if q == nil {
			return err
		}
		var absence error
		status, absence = q.status(err == nil)
		if errors.Is(absence, errAgain) {
			return absence
		}
		return cmp.Or(err, absence)
	})
	if err != nil {
		return QueueStatus{}, err
	}
	return status, nil
}

// findOrCreate returns the queue only if it was there before.
func (c *Client) findOrCreate(name amqperr.Resource, def catalog.Queue) (*Queue, error) {
	v := c.vhost
	v.mu.Lock()
	defer v.mu.Unlock()
	q := v.queues[def.Name]
	if q == nil || q.quorum { // a classic queue from before the default changed can still be declared
		def = v.settings.Load().withDefaultType(def)
	}
	if q != nil {
		return q, q.checkEquivalent(c, def)
	}
	if err := c.authorizeDiversion(name, def.Arguments, "x-dead-letter-exchange"); err != nil {
		return nil, err
	}
	return nil, c.createQueue(def)
}

func (c *Client) createQueue(def catalog.Queue) error {
	v := c.vhost
	def.Arguments = slices.Clone(def.Arguments)
	rules, err := v.checkNewQueue(def, !isReserved(def.Name), v.settings.Load(), len(v.queues))
	if err != nil {
		return err
	}
	if def.ID == 0 {
		def.ID = v.newQueueID(def.Durable)
	}
	if err := v.broker.define(v.defineQueue(def, rules, v.settings.Load())...); err != nil {
		return err
	}
	q := v.addQueue(def, rules)
	v.counters[queuesCreated].Add(1)
	if def.Exclusive {
		c.own(q)
	}
	q.touch()
	return nil
}

func checkQuorum(name amqperr.Resource, def catalog.Queue, named bool) error {
	switch {
	case !named:
		return amqperr.Preconditionf("Cannot declare a server-named queue for type rabbit_quorum_queue")
	case def.AutoDelete:
		return amqperr.Preconditionf("invalid property 'auto-delete' for %s", name)
	case def.Exclusive:
		return amqperr.Preconditionf("invalid property 'exclusive-owner' for %s", name)
	case !def.Durable:
		return amqperr.Preconditionf("invalid property 'non-durable' for %s", name)
	}
	return nil
}

func (q *Queue) checkEquivalent(c *Client, def catalog.Queue) error {
	name := q.name()
	switch {
	case def.Exclusive != q.def.Exclusive || def.Exclusive && q.owner != c:
		return q.locked()
	case def.Durable != q.def.Durable:
		return name.Inequivalent("durable", def.Durable, q.def.Durable)
	case def.AutoDelete != q.def.AutoDelete:
		return name.Inequivalent("auto_delete", def.AutoDelete, q.def.AutoDelete)
	}
	return compareQueueArguments(name, q.quorum, def.Arguments, q.def.Arguments)
}

func (q *Queue) locked() error {
	return amqperr.Errorf(frame.ResourceLocked, "cannot obtain exclusive access to locked %s. It could be originally declared on "+
		"another connection or the exclusive property value does not match that of the original declaration.", q)
}

// touch starts the time that x-expires counts.
func (q *Queue) touch() {
	q.Lock()
	defer q.Unlock()
	q.usedAt = q.vhost.broker.clock.now()
	q.schedule()
}

// status blocks if the queue is behind a link.
func (q *Queue) status(use bool) (QueueStatus, error) {
	if status, err := q.declared(use); !errors.Is(err, errMoved) {
		return status, err
	}
	answer, err := q.ask(&request{Op: opStatus, Use: use})
	return answer.Status, err
}

// declared may count as a use of the queue.
func (q *Queue) declared(use bool) (QueueStatus, error) {
	if use {
		q.touch()
	}
	q.Lock()
	defer q.Unlock()
	if q.condemned {
		return QueueStatus{}, errAgain
	}
	if !q.serves() {
		return QueueStatus{}, errMoved
	}
	status := QueueStatus{Name: q.def.Name, Ready: q.Index.Ready().Count, Consumers: len(q.consumers)}
	if q.quorum && q.rules.singleActive {
		status.Consumers = min(status.Consumers, 1)
	}
	return status, nil
}

// CheckQueue is a passive declare.
func (c *Client) CheckQueue(name string) (QueueStatus, error) {
	if isReplyName(name) {
		return c.checkReplyQueue(name)
	}
	return c.declare(name, func() (*Queue, error) { return c.findQueue(name) })
}

// DeleteQueue deletes a queue, and returns how many messages were ready in it. A missing one is no error.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (int, error) {
	if err := c.CheckQueueAccess(Configure, name); err != nil {
		return 0, err
	}
	v := c.vhost
	if v.broker.Clustered() {
		return c.deleteFromCluster(name, ifUnused, ifEmpty)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[name] == nil {
		return 0, nil
	}
	q, err := c.queue(name)
	if err != nil {
		return 0, err
	}
	return v.removeQueue(q, q.veto(ifUnused, ifEmpty))
}

// deleteFromCluster needs the node that serves the queue only for a condition. Without one, a queue can be deleted while that is down.
func (c *Client) deleteFromCluster(name string, ifUnused, ifEmpty bool) (ready int, err error) {
	var asked *Queue
	err = c.agree(func() error {
		q, err := c.findQueue(name)
		if q == nil || asked != nil && q != asked {
			return nil
		}
		if err != nil {
			return err
		}
		if asked == nil {
			var answer *reply
			asked = q
			if ifUnused || ifEmpty {
				answer, err = q.ask(&request{Op: opDelete, IfUnused: ifUnused, IfEmpty: ifEmpty})
			} else {
				answer, _ = q.ask(&request{Op: opCount})
			}
			ready = answer.Status.Ready
			if err != nil && !errors.Is(err, errAgain) {
				return err
			}
		}
		return q.undefine()
	})
	return ready, err
}

func (q *Queue) veto(ifUnused, ifEmpty bool) func() error {
	return func() error {
		const unsupported = "cannot delete %s. queue.delete operations with %s flag set are not supported by quorum queues"
		switch {
		case q.quorum && ifUnused:
			return amqperr.Errorf(frame.NotImplemented, unsupported, q, "if-unused")
		case q.quorum && ifEmpty:
			return amqperr.Errorf(frame.NotImplemented, unsupported, q, "if-empty")
		case ifEmpty && q.Index.Ready().Count > 0:
			return amqperr.Preconditionf("%s not empty", q)
		case ifUnused && len(q.consumers) > 0:
			return amqperr.Preconditionf("%s in use", q)
		}
		return nil
	}
}

// PurgeQueue drops a queue's ready messages, and returns how many there were.
// If durable is true, the purge survives a crash only after Broker.Sync.
func (c *Client) PurgeQueue(name string) (count int, durable bool, err error) {
	q, err := c.readableQueue(name)
	if err != nil {
		return 0, false, err
	}
	count, err = q.purgeReady()
	if errors.Is(err, errMoved) {
		answer, err := c.ask(q, &request{Op: opPurge})
		return answer.Count, false, err
	}
	return count, q.durable && count > 0, err
}
