package remote

import (
	"maps"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
)

// Replica is a broker.Hosted that serves its queue only in the terms in which it leads. See package quorum for its methods.
type Replica interface {
	broker.Hosted
	Leads(term uint64) bool
	Enter(term uint64, from queue.Origin, consumes bool) *queue.Future
	Leave(term uint64, node uint32, lost bool)
	Activate(term uint64, r queue.Recovery, restarted bool)
	Judge(t queue.Ticket) queue.Verdict
	HandedOverBy() uint64
	Depose(later uint64)
}

// recovery is a new leader's wait for the nodes whose clients may hold its messages. Peers.mu guards it.
type recovery struct {
	queue.Recovery
	replica Replica
	id      uint64
	term    uint64
	awaited map[uint32]uint64 // runs, by node
	began   time.Time
}

// absence is what is known of a node that is out of reach.
type absence struct {
	since time.Time
	ended bool
}

// AnnounceLeader tells every node that a replica here leads a queue in a term or, with zero, no longer does.
// It has the replica activated once the consuming nodes have reported, or are gone.
func (p *Peers) AnnounceLeader(id uint64, replica Replica, founding uint32, term uint64, consuming []queue.Origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	announcement := leader{queue: id, term: term, founding: founding, awaitsReports: len(consuming) > 0}
	announcement.discarded = p.discarded.has(id)
	delete(p.leading, id)
	delete(p.recovering, id)
	if term != 0 {
		r := &recovery{replica: replica, id: id, term: term, awaited: map[uint32]uint64{}, began: time.Now()}
		r.Grace = broker.Grace.Milliseconds()
		for _, from := range consuming {
			r.awaited[from.Node] = from.Run
		}
		p.leading[id], p.recovering[id] = announcement, r
		p.recoveryChanged.Notify()
	}
	for s := range p.servers {
		s.announce(announcement)
	}
}

// awaited returns the run of a node for which the leader of a term still waits, or zero.
func (p *Peers) awaited(id, term uint64, node uint32) (run uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.recovering[id]; r != nil && r.term == term {
		return r.awaited[node]
	}
	return 0
}

// reported ends the wait for a node.
func (p *Peers) reported(id, term uint64, node uint32, left, lost bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.recovering[id]; r != nil && r.term == term {
		delete(r.awaited, node)
		r.Left, r.Lost = r.Left || left, r.Lost || lost
		p.recoveryChanged.Notify()
	}
}

// giveUpOn ends the wait for the nodes that a test, which is called under mu, picks.
func (p *Peers) giveUpOn(gone func(r *recovery, node uint32) bool) {
	type wait struct {
		*recovery
		node uint32
	}
	var over []wait
	p.mu.Lock()
	for _, r := range p.recovering {
		for node := range r.awaited {
			if gone(r, node) {
				over = append(over, wait{r, node})
			}
		}
	}
	p.mu.Unlock()
	for _, w := range over {
		w.replica.Leave(w.term, w.node, true)
		p.reported(w.id, w.term, w.node, false, true)
	}
}

// observe needs mu. It brings a node's absence up to date. Having ended is remembered, since the node's machine may fall silent afterwards.
func (p *Peers) observe(node uint32) (a absence, absent bool) {
	if p.cluster.Reachable(node) {
		delete(p.absent, node)
		return a, false
	}
	a, absent = p.absent[node]
	if !absent {
		a.since = time.Now()
	}
	a.ended = a.ended || p.cluster.Ended(node) || p.cluster.Forgotten(node)
	p.absent[node] = a
	return a, true
}

func (p *Peers) isGone(r *recovery, node uint32) bool {
	a, absent := p.observe(node)
	return absent && (a.ended || time.Since(a.since) >= Lease) || time.Since(r.began) >= Lease
}

// Recover activates each new leader when its wait is over. It returns when the node stops.
func (p *Peers) Recover() {
	for wait := time.Duration(0); p.tasks.Sleep(wait, p.recoveryChanged); {
		p.giveUpOn(p.isGone)
		p.mu.Lock()
		over := slices.DeleteFunc(slices.Collect(maps.Values(p.recovering)), func(r *recovery) bool { return len(r.awaited) > 0 })
		for _, r := range over {
			delete(p.recovering, r.id)
		}
		wait = time.Hour
		if len(p.recovering) > 0 {
			wait = RetryPause
		}
		p.mu.Unlock()
		for _, r := range over {
			r.replica.Activate(r.term, r.Recovery, !p.routes.ledBefore(r.id, r.term))
		}
	}
}
