package broker

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/selector"
)

// Queue is a queue as its vhost has it: a definition, bindings and a Backend. In a cluster every node has every Queue.
type Queue struct {
	endpoint
	vhost   *VHost
	def     catalog.Queue // its Paused is as it was at the start: see Definition
	owner   *Client       // of an exclusive queue
	delayed *Exchange     // of the queue in which a delayed exchange holds messages
	referee *referee      // of the queue in which a cluster keeps a deduplicating exchange's keys
	logOf   *Exchange     // of the transaction log

	// These follow from the definition, so routing reads them with no lock.
	kind                  policy.QueueType
	durable, deduplicates bool
	selector              *selector.Selector

	// local is the Backend until SetBackend. After that it serves nobody, and still has the rules.
	// It is nil for the address of a reply on another node.
	local   *Local
	backend atomic.Pointer[Backend]
	hosted  atomic.Pointer[Hosted]
	policy  atomic.Pointer[policy.Applied]

	abandoned atomic.Bool // see MarkAbandoned
	handsOver atomic.Bool // its Original may be handing over
}

func (v *VHost) newQueue(def catalog.Queue, rules *policy.Rules, delayed *Exchange) *Queue {
	both := new(struct { // in one piece of memory, for they are read together
		Queue
		local Local
	})
	q := &both.Queue
	q.queue, q.vhost, q.def, q.delayed, q.local = q, v, def, delayed, &both.local
	q.kind, q.deduplicates, q.selector = rules.Type, rules.Deduplicate, rules.Selector
	q.durable = def.Durable && v.broker.store.Durable()
	q.local.open(q, def.ID, nil, rules, def.Paused)
	return q
}

// ID returns that of the queue's definition. If its top bit is set the queue is transient, and a later run may reuse it.
func (q *Queue) ID() uint64 { return q.def.ID }

// Name returns the queue's name.
func (q *Queue) Name() string { return q.def.Name }

// VHost returns the name of the queue's vhost.
func (q *Queue) VHost() string { return q.def.VHost }

// Type returns the queue's type.
func (q *Queue) Type() policy.QueueType { return q.kind }

// Policy returns what applies to the queue, or nil.
func (q *Queue) Policy() *policy.Applied { return q.policy.Load() }

// Durable reports whether the queue is to outlast its node. That of an exchange lasts as long as the exchange.
func (q *Queue) Durable() bool { return q.def.Durable || q.Hidden() }

// Definition returns the queue's, as it is now.
func (q *Queue) Definition() catalog.Queue {
	def := q.def
	def.Paused = q.local.messages.Paused()
	return def
}

// Resource names the queue in errors.
func (q *Queue) Resource() amqperr.Resource {
	if x := q.holder(); x != nil {
		return q.vhost.exchangeName(x.def.Name)
	}
	return q.vhost.queueName(q.def.Name)
}

func (q *Queue) String() string { return q.Resource().String() }

// Delays reports whether the queue holds the messages of a delayed exchange.
func (q *Queue) Delays() bool { return q.delayed != nil }

// Remote implements queue.Target. The address of a reply is made anew for each message, so it has no order to keep.
func (q *Queue) Remote() bool { return q.local != nil && q.Backend().Remote() }

// Rejects implements queue.Target.
func (q *Queue) Rejects(size uint32) bool { return q.local != nil && q.local.messages.Rejects(size) }

func (q *Queue) rules() *policy.Rules {
	if q.local == nil {
		return policy.Plain
	}
	return q.local.messages.Rules()
}

// Backend returns the one that this node's clients use.
func (q *Queue) Backend() Backend {
	if backend := q.backend.Load(); backend != nil {
		return *backend
	}
	return q.local
}

// Hosted returns the Backend that keeps the queue's messages on this node, or nil.
func (q *Queue) Hosted() Hosted {
	if q.backend.Load() == nil {
		return q.local
	}
	if hosted := q.hosted.Load(); hosted != nil {
		return *hosted
	}
	return nil
}

// Original returns the Local that the queue began with. After SetBackend it keeps the messages that it had, for its successor to take.
func (q *Queue) Original() *Local { return q.local }

// SetBackend replaces the first Backend for good. The caller is a Cluster, within QueueAdded or QueuePlaced.
func (q *Queue) SetBackend(backend Backend) {
	q.backend.Store(&backend) // first, so that whoever finds the Local out of service finds this one
	if q.Delays() {           // its leftovers fall due where they are, until MoveLeftovers takes them
		return
	}
	w := q.vhost.broker.borrowWorker()
	defer q.vhost.broker.returnWorker(w)
	q.local.messages.Lock()
	defer q.local.messages.Unlock()
	q.local.messages.Reset(&w.Work, false)
}

// SetHosted follows SetBackend. It says what keeps a copy of the messages on this node, which may be nil.
func (q *Queue) SetHosted(hosted Hosted) { q.hosted.Store(&hosted) }

// messages returns the queue's messages on this node. If it has none here, they are empty and do not serve.
func (q *Queue) messages() *queue.Queue {
	if hosted := q.Hosted(); hosted != nil {
		return hosted.Base().Messages()
	}
	return q.local.Messages()
}

// allMessages returns all that this node has of the queue, each of which must follow its rules.
func (q *Queue) allMessages() []*queue.Queue {
	return slices.Compact([]*queue.Queue{q.local.Messages(), q.messages()})
}

// try calls the queue's Backend, and its successor if it has just been replaced.
func (q *Queue) try(call func(Backend) error) error {
	backend := q.Backend()
	err := call(backend)
	if errors.Is(err, queue.ErrNotServing) && q.Backend() != backend {
		return call(q.Backend())
	}
	return err
}

// manage is try for a client's call of Managing. A queue that is being deleted is not found.
func (c *Client) manage(q *Queue, call func(Backend) error) error {
	return q.missingIfDeleted(q.try(func(backend Backend) (err error) {
		if !backend.Remote() {
			return call(backend)
		}
		c.block(func() { err = call(backend) })
		return err
	}))
}

func (q *Queue) missingIfDeleted(err error) error {
	if errors.Is(err, queue.ErrDeleting) {
		return q.Resource().NotFound()
	}
	return err
}

// destroy empties a queue that has been taken out of its vhost.
func (q *Queue) destroy() {
	if c := q.vhost.broker.Cluster(); c != nil {
		c.QueueRemoved(q)
	}
	if backend := q.backend.Load(); backend != nil {
		(*backend).Destroy()
	}
	q.local.Destroy()
}

// queueOwner is a Queue as its messages call it.
type queueOwner struct{ *Queue }

func (o queueOwner) DeleteUnused(messages *queue.Queue, when queue.Condition) {
	o.deleteUnused(messages, when)
}

func (o queueOwner) EnsureDeadLetterQueue() error { return o.vhost.ensureDeadLetterQueue() }
