package remote

import (
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
)

// routes knows which link leads to each queue.
type routes struct {
	peers *Peers

	mu      sync.Mutex // also guards each route and share, and comes before a session's and a client's
	clients map[uint32]*client
	byQueue map[uint64]*route
	// unlinked are the routes of queues that are not replicated, while they hold messages for lack of a link.
	unlinked map[*route]struct{}
	created  uint64
	changed  chan struct{} // closed when there is a new way to a queue
}

// path is the way to a queue. The zero value is none.
type path struct {
	*client
	// term is that of a replicated queue's leader, and over is closed when another has taken its place.
	term uint64
	over <-chan struct{}
}

func (r *routes) open(p *Peers) {
	r.peers, r.changed = p, make(chan struct{})
	r.clients, r.byQueue, r.unlinked = map[uint32]*client{}, map[uint64]*route{}, map[*route]struct{}{}
}

// answering returns the ways to the nodes that are not silent. Each is over when its node falls silent.
func (r *routes) answering() (all []path) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.clients {
		if c.answers != nil {
			all = append(all, path{client: c, over: c.answers})
		}
	}
	return all
}

func (r *routes) connect(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients[c.node] = c
	r.review(c)
	for route := range r.unlinked {
		route.review()
	}
	r.notify()
}

func (r *routes) disconnect(c *client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, c.node)
	for _, route := range r.byQueue {
		if route.leader.client == c {
			route.follow(nil, leader{})
		}
	}
}

// nodeChanged follows a change of what Cluster.Reachable reports.
func (r *routes) nodeChanged(node uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.clients[node]; c != nil {
		r.review(c)
	}
}

// review needs mu. It notes whether a link's node is silent.
func (r *routes) review(c *client) {
	reachable := r.peers.cluster.Reachable(c.node)
	switch {
	case reachable == (c.answers != nil):
		return
	case reachable:
		c.answers = make(chan struct{})
	default:
		close(c.answers)
		c.answers = nil
	}
	for _, route := range r.byQueue {
		if route.leader.client == c {
			route.review()
		}
	}
	r.notify()
}

func (r *routes) notify() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// announced notes that a node leads a queue or, with term zero, no longer does.
func (r *routes) announced(c *client, l leader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.discarded { // the answers that are under way will be ignored
		r.peers.discarded.add(l.queue)
	}
	route := r.routeOf(l.queue)
	if l.founding > route.founding {
		route.founding, route.term, route.firstTerm = l.founding, 0, 0
	}
	switch {
	case l.founding < route.founding:
	case l.term == 0 && route.leader.client == c:
		route.follow(nil, l)
	case l.term > route.term, l.term != 0 && l.term == route.term && route.leader.client == nil:
		route.follow(c, l)
		r.notify()
	}
	if route.leader.client == nil && route.proxy == nil && r.peers.cluster.Queue(l.queue) == nil {
		delete(r.byQueue, l.queue)
	}
}

// routeOf needs mu. A node may hear of a queue's leader before it knows the queue.
func (r *routes) routeOf(id uint64) *route {
	known := r.byQueue[id]
	if known == nil {
		r.created++
		known = &route{routes: r, id: id, stream: stream{serial: r.created << queue.SerialBits}}
		r.byQueue[id] = known
	}
	return known
}

// ledBefore reports whether this run of the node has known a leader of a queue before a term.
func (r *routes) ledBefore(id, term uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.byQueue[id]
	return known != nil && known.firstTerm != 0 && known.firstTerm < term
}

// lookUp needs mu. The link to a silent home is kept in use, because no other node can stand in for that.
func (r *routes) lookUp(p *Proxy) path {
	if home := p.home.Load(); home != 0 {
		return path{client: r.clients[home]}
	}
	if known := r.byQueue[p.queue.ID()]; known != nil && known.led() {
		return known.leader
	}
	return path{}
}

// find returns the way to a queue, if there is one.
func (r *routes) find(p *Proxy) path {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lookUp(p)
}

// untilSilent returns a path that outlasts a change of leader, since only the old one knows whether a request took effect.
func (r *routes) untilSilent(to path) path {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to.term != 0 && to.answers != nil {
		to.over = to.answers
	}
	return to
}

// node returns the node that serves a queue, or zero if that is silent or unknown.
func (r *routes) node(p *Proxy) uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to := r.lookUp(p); to.client != nil && to.answers != nil {
		return to.node
	}
	return 0
}

// futile needs mu. It reports whether there is no use in waiting for a way to a queue.
func (r *routes) futile(p *Proxy) bool {
	home, known := p.home.Load(), r.byQueue[p.queue.ID()]
	return known != nil && known.timedOut || home != 0 && !r.peers.cluster.Reachable(home) || p.deleted.Load()
}

// await is find that blocks until a deadline.
func (r *routes) await(p *Proxy, deadline time.Time) path {
	for {
		r.mu.Lock()
		to, futile, changed := r.lookUp(p), r.futile(p), r.changed
		r.mu.Unlock()
		if to.client != nil || futile || time.Until(deadline) <= 0 || !r.peers.tasks.Sleep(time.Until(deadline), changed) {
			return to
		}
	}
}

// attach has a new session follow the leader of its queue.
func (r *routes) attach(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.proxy.deleted.Load() {
		s.dissolve()
		return
	}
	s.route = r.routeOf(s.proxy.queue.ID())
	s.route.attach(s)
}

// forget follows a queue's deletion.
func (r *routes) forget(q *broker.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.byQueue[q.ID()]; known != nil {
		known.dissolve()
		delete(r.byQueue, q.ID())
	}
	r.notify()
}
