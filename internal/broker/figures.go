package broker

import (
	"cmp"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/catalog"
)

// figuresFresh is how long the figures of other nodes' queues are good for.
const figuresFresh = time.Second

// MemberInfo describes one replica of a queue.
type MemberInfo struct {
	Node            uint32
	Online, Joining bool
	// Lag is how many entries of the queue's log it is behind the leader.
	Lag uint64
}

// queueFigures is what the node that serves a queue knows of it.
type queueFigures struct {
	ID uint64
	QueueStats
	Lag map[uint32]uint64
}

type figures struct {
	mu      sync.Mutex // one refresh at a time
	fetched time.Time
}

// RefreshStats blocks while it asks other nodes about the queues that they serve, unless it has just done so.
func (b *Broker) RefreshStats() {
	c := b.cluster.Load()
	if c == nil {
		return
	}
	c.figures.mu.Lock()
	defer c.figures.mu.Unlock()
	if time.Since(c.figures.fetched) < figuresFresh {
		return
	}
	var all sync.WaitGroup
	for _, link := range c.routes.links() {
		all.Go(func() {
			answer, _ := link.ask(&request{Op: opFigures}) // a node that fails has no figures
			for i := range answer.Figures {
				if q := c.queue(answer.Figures[i].ID); q != nil {
					q.reported.Store(&answer.Figures[i])
				}
			}
		})
	}
	all.Wait()
	c.figures.fetched = time.Now()
}

func (c *cluster) ownFigures() (all []queueFigures) {
	for _, q := range c.allQueues() {
		if f, served := q.ownFigures(); served && !isReplyName(q.def.Name) {
			all = append(all, f)
		}
	}
	return all
}

func (q *Queue) ownFigures() (f queueFigures, served bool) {
	r := q.behind.Load()
	if r != nil {
		q = r.queue
	}
	q.Lock()
	served = q.serves()
	if served {
		f = queueFigures{ID: q.def.ID, QueueStats: q.figures()}
	}
	q.Unlock()
	if !served || r == nil {
		return f, served
	}
	if g := r.group.Load(); g != nil {
		f.Lag = map[uint32]uint64{}
		for id, lag := range g.Status().Lag {
			f.Lag[id.Node()] = lag
		}
	}
	return f, true
}

// clusterFigures returns the queue's own if this node serves it, and otherwise those last fetched.
func (q *Queue) clusterFigures() queueFigures {
	f, served := q.ownFigures()
	if reported := q.reported.Load(); !served && reported != nil {
		return *reported
	}
	return f
}

// describe adds what a queue has in a cluster.
func (c *cluster) describe(q *Queue, info *QueueInfo) {
	p, f := q.placement.Load(), q.clusterFigures()
	link := c.routes.find(q)
	info.QueueStats, info.Down = f.QueueStats, link == nil
	if info.Down {
		info.State = "down"
	}
	info.State = cmp.Or(info.State, "running")
	if len(p.Replicas) == 0 {
		info.Node = p.Home
	} else if link != nil {
		info.Node = link.node
	}
	replicas := p.staying()
	if len(p.Replicas) == 0 && q.quorum {
		replicas = []catalog.Replica{{Node: p.Home}}
	}
	for _, r := range replicas {
		info.Members = append(info.Members, MemberInfo{r.Node, c.reachable(r.Node), r.Joining, f.Lag[r.Node]})
	}
}
