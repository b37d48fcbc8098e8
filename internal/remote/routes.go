package remote

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// routes knows which link leads to each queue, and holds the messages for those that have none just now.
type routes struct {
	peers *Peers

	mu      sync.Mutex // comes before a client's
	clients map[uint32]*client
	leaders map[uint64]route // by queue
	held    map[*Proxy]*backlog
	changed chan struct{} // closed when there is a new route
}

type route struct {
	client *client
	term   uint64
}

// backlog is what waits for a route to one queue.
type backlog struct {
	forwards []*forward
	bodies   [][]byte
	size     int
	// timedOut says that the wait has been too long, so that more messages are refused at once.
	timedOut bool
}

func (r *routes) open(p *Peers) {
	r.peers, r.changed = p, make(chan struct{})
	r.clients, r.leaders, r.held = map[uint32]*client{}, map[uint64]route{}, map[*Proxy]*backlog{}
}

func (r *routes) all() []*client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.clients))
}

func (r *routes) connect(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients[c.node] = c
	r.release()
}

func (r *routes) disconnect(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, c.node)
	maps.DeleteFunc(r.leaders, func(_ uint64, known route) bool { return known.client == c })
}

// announced notes that a node leads a queue or, with term zero, no longer does.
func (r *routes) announced(c *client, l leader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.leaders[l.queue]; l.term > 0 && l.term >= known.term {
		r.leaders[l.queue] = route{c, l.term}
		r.release()
	} else if l.term == 0 && known.client == c {
		delete(r.leaders, l.queue)
	}
}

// release needs mu. Held messages go first, so none that comes later overtakes them.
func (r *routes) release() {
	for p, b := range r.held {
		if c := r.lookUp(p); c != nil {
			delete(r.held, p)
			for i, f := range b.forwards {
				c.publish(f, b.bodies[i])
			}
			b.forwards = nil
		}
	}
	close(r.changed)
	r.changed = make(chan struct{})
}

// lookUp needs mu.
func (r *routes) lookUp(p *Proxy) *client {
	if home := p.home.Load(); home != 0 {
		return r.clients[home]
	}
	return r.leaders[p.queue.ID()].client
}

// find returns the link to a queue, or nil.
func (r *routes) find(p *Proxy) *client {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[p] != nil {
		return nil
	}
	return r.lookUp(p)
}

// futile needs mu. It reports whether there is no use in waiting for a route.
func (r *routes) futile(p *Proxy) bool {
	home, b := p.home.Load(), r.held[p]
	return b != nil && b.timedOut || home != 0 && !r.peers.cluster.Reachable(home) || p.deleted.Load()
}

// await is find that blocks until a deadline.
func (r *routes) await(p *Proxy, deadline time.Time) *client {
	for {
		r.mu.Lock()
		c, futile, changed := r.lookUp(p), r.futile(p), r.changed
		r.mu.Unlock()
		if c != nil || futile || time.Until(deadline) <= 0 || !r.peers.tasks.Sleep(time.Until(deadline), changed) {
			return c
		}
	}
}

// hold takes messages for one queue, to which find had no route. It reports whether there is room for more.
func (r *routes) hold(p *Proxy, f *forward, body []byte) (room bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.held[p]
	if c := r.lookUp(p); c != nil && b == nil {
		return c.publish(f, body)
	}
	if p.deleted.Load() {
		f.drop()
		return true
	}
	if r.futile(p) || p.queue.IsReply() {
		f.fail(broker.ErrUnreachable)
		return true
	}
	if b == nil {
		b = new(backlog)
		r.held[p] = b
		time.AfterFunc(Patience, func() { r.giveUp(b) })
	}
	b.forwards = append(b.forwards, f)
	b.bodies = append(b.bodies, bytes.Clone(body))
	b.size += len(body)
	return b.size < linkWindow
}

func (r *routes) giveUp(b *backlog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range b.forwards {
		f.fail(broker.ErrUnreachable)
	}
	*b = backlog{timedOut: true}
}

// forget follows a queue's deletion.
func (r *routes) forget(p *Proxy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.held[p]; b != nil {
		for _, f := range b.forwards {
			f.drop()
		}
		*b = backlog{}
	}
	delete(r.held, p)
	delete(r.leaders, p.queue.ID())
}
