package broker

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
)

var (
	errNoRoute = amqperr.Errorf(frame.ResourceError, "the node that serves the queue is out of reach")
	errUnsure  = amqperr.Errorf(frame.InternalError, "a node was lost, and it is not known whether the request took effect")
	// errMoved says that a request came to a node which does not serve its queue, and had no effect.
	errMoved = amqperr.Errorf(frame.ResourceError, "the queue has no leader")
)

// routes knows which link leads to each queue, and holds the messages for those that have none just now.
type routes struct {
	cluster *cluster

	mu      sync.Mutex // comes before an uplink's
	uplinks map[uint32]*uplink
	leaders map[uint64]leader // by queue
	held    map[*Queue]*backlog
	changed chan struct{} // closed when there is a new route
}

type leader struct {
	link  *uplink
	reign uint64
}

// backlog is what waits for a route to one queue.
type backlog struct {
	shipments []*shipment
	parcels   [][]byte
	size      int
	// hopeless says that the wait has been too long, so that more messages are refused at once.
	hopeless bool
}

func (r *routes) open(c *cluster) {
	r.cluster, r.changed = c, make(chan struct{})
	r.uplinks, r.leaders, r.held = map[uint32]*uplink{}, map[uint64]leader{}, map[*Queue]*backlog{}
}

func (r *routes) links() []*uplink {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.uplinks))
}

func (r *routes) connect(u *uplink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.uplinks[u.node] = u
	r.release()
}

func (r *routes) disconnect(u *uplink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.uplinks, u.node)
	maps.DeleteFunc(r.leaders, func(_ uint64, l leader) bool { return l.link == u })
}

// announced notes that a node leads a queue or, with reign zero, no longer does.
func (r *routes) announced(u *uplink, queue, reign uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.leaders[queue]; reign > 0 && reign >= known.reign {
		r.leaders[queue] = leader{u, reign}
		r.release()
	} else if reign == 0 && known.link == u {
		delete(r.leaders, queue)
	}
}

// release needs mu. Held messages go first, so none that comes later overtakes them.
func (r *routes) release() {
	for q, b := range r.held {
		if link := r.lookUp(q); link != nil {
			delete(r.held, q)
			for i, s := range b.shipments {
				link.ship(s, b.parcels[i])
			}
			b.shipments = nil
		}
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

// lookUp needs mu.
func (r *routes) lookUp(q *Queue) *uplink {
	if p := q.placement.Load(); len(p.Replicas) == 0 {
		return r.uplinks[p.Home]
	}
	return r.leaders[q.def.ID].link
}

// find returns the link to a stub's queue, or nil.
func (r *routes) find(q *Queue) *uplink {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[q] != nil {
		return nil
	}
	return r.lookUp(q)
}

// futile needs mu. It reports whether there is no use in waiting for a route.
func (r *routes) futile(q *Queue) bool {
	p, b := q.placement.Load(), r.held[q]
	return b != nil && b.hopeless || len(p.Replicas) == 0 && !r.cluster.reachable(p.Home) || r.gone(q)
}

// gone reports whether a queue has been deleted.
func (r *routes) gone(q *Queue) bool {
	return !isReplyName(q.def.Name) && r.cluster.queue(q.def.ID) == nil
}

// await is find that blocks until a deadline.
func (r *routes) await(q *Queue, deadline time.Time) *uplink {
	for {
		r.mu.Lock()
		link, futile, changed := r.lookUp(q), r.futile(q), r.changed
		r.mu.Unlock()
		if link != nil || futile || time.Until(deadline) <= 0 || !r.cluster.pause(time.Until(deadline), changed) {
			return link
		}
	}
}

// hold takes a parcel for one queue, to which find had no route. It reports whether there is room for more.
func (r *routes) hold(q *Queue, s *shipment, parcel []byte) (room bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.held[q]
	if link := r.lookUp(q); link != nil && b == nil {
		return link.ship(s, parcel)
	}
	if r.gone(q) {
		s.drop()
		return true
	}
	if r.futile(q) || isReplyName(q.def.Name) {
		s.fail(errNoRoute)
		return true
	}
	if b == nil {
		b = new(backlog)
		r.held[q] = b
		time.AfterFunc(patience, func() { r.giveUp(b) })
	}
	b.shipments, b.parcels, b.size = append(b.shipments, s), append(b.parcels, bytes.Clone(parcel)), b.size+len(parcel)
	return b.size < linkWindow
}

func (r *routes) giveUp(b *backlog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range b.shipments {
		s.fail(errNoRoute)
	}
	*b = backlog{hopeless: true}
}

// forget follows a queue's deletion.
func (r *routes) forget(q *Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.held[q]; b != nil {
		for _, s := range b.shipments {
			s.drop()
		}
		*b = backlog{}
	}
	delete(r.held, q)
	delete(r.leaders, q.def.ID)
}

// persist blocks until try has had an answer from the node that serves a stub's queue, or patience has run out.
// All its own waiting goes through block.
func (q *Queue) persist(block func(job func()), try func(link *uplink) error) error {
	c := q.vhost.broker.cluster.Load()
	for deadline := time.Now().Add(patience); ; {
		if c.routes.gone(q) {
			return errAgain
		}
		link := c.routes.find(q)
		if link == nil {
			block(func() { link = c.routes.await(q, deadline) })
		}
		if link == nil && c.routes.gone(q) {
			return errAgain
		} else if link == nil {
			return q.outOfReach()
		}
		if err := try(link); !errors.Is(err, errMoved) {
			return err
		}
		if time.Until(deadline) <= 0 || c.ctx.Err() != nil {
			return q.outOfReach()
		}
		block(func() { c.pause(retryPause, nil) })
	}
}

// ask blocks for the answer of the node that serves a stub's queue.
func (q *Queue) ask(r *request) (answer *reply, err error) {
	r.Queue, answer = q.def.ID, new(reply)
	err = q.persist(func(job func()) { job() }, func(link *uplink) error {
		answer, err = link.ask(r)
		if errors.Is(err, errUnsure) && r.Op.repeatable() {
			return errMoved
		}
		return err
	})
	return answer, err
}

// ask is that of the queue, for a client. A queue that is being deleted is not found.
func (c *Client) ask(q *Queue, r *request) (answer *reply, err error) {
	c.block(func() { answer, err = q.ask(r) })
	return answer, q.missingIf(err)
}

func (q *Queue) missingIf(err error) error {
	if errors.Is(err, errAgain) {
		return q.name().NotFound()
	}
	return err
}

func (q *Queue) outOfReach() error {
	p := q.placement.Load()
	if len(p.Replicas) > 0 {
		return amqperr.Errorf(frame.ResourceError, "%s has no leader: a majority of its replicas is out of reach", q)
	}
	kind := "queue"
	if q.def.Durable {
		kind = "durable queue"
	}
	return amqperr.Errorf(frame.NotFound, "home node '%s' of %s '%s' in vhost '%s' is down or inaccessible",
		q.vhost.broker.cluster.Load().nodeName(p.Home), kind, q.def.Name, q.def.VHost)
}

func (c *cluster) nodeName(node uint32) string {
	if m, ok := c.member(node); ok {
		return m.Name
	}
	return "node " + strconv.FormatUint(uint64(node), 10)
}
