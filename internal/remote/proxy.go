package remote

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// Proxy is the broker.Backend of a queue that is served by another node, or by whichever replica leads it.
type Proxy struct {
	peers *Peers
	queue *broker.Queue
	// home is the node of a queue that is not replicated, and else zero.
	home     atomic.Uint32
	deleted  atomic.Bool
	reported atomic.Pointer[Report]
	// confirmedFor is the broker.Token after which the queue's leader has last been confirmed.
	confirmedFor atomic.Uint64

	mu        sync.Mutex
	consumers []*consumer // oldest first
}

var _ broker.Adopter = (*Proxy)(nil)

// NewProxy returns the Proxy of a queue. Home is as for SetHome.
func (p *Peers) NewProxy(q *broker.Queue, home uint32) *Proxy {
	proxy := &Proxy{peers: p, queue: q}
	proxy.SetHome(home)
	return proxy
}

// SetHome says which node serves the queue. With zero it is whichever has announced that it leads.
func (p *Proxy) SetHome(node uint32) { p.home.Store(node) }

// Node returns the node that serves the queue, or zero if none is in reach.
func (p *Proxy) Node() uint32 { return p.peers.routes.node(p) }

// UsesStoreBatch implements broker.Backend.
func (*Proxy) UsesStoreBatch() bool { return false }

// Remote implements broker.Backend.
func (*Proxy) Remote() bool { return true }

// Reserve implements broker.Backend. Only the serving node knows of the queue's room, and it reserves that itself.
// The Local that the proxy has replaced does not serve, so it objects only if the queue has been deleted.
func (p *Proxy) Reserve(w *broker.Worker, share *queue.Share) *queue.Staged {
	if first := p.queue.Original(); first != nil {
		return first.Reserve(w, share)
	}
	return nil
}

// Enqueue implements broker.Backend.
func (p *Proxy) Enqueue(w *broker.Worker, share *queue.Share) bool {
	if len(share.Messages) > 0 {
		o := outboxOf(w)
		o.shares = append(o.shares, outboundShare{proxy: p, messages: share.Messages})
	}
	return true
}

// Site implements broker.Backend. A replicated queue is a site of its own, which stays the same through a change of leader.
func (p *Proxy) Site() (broker.Site, error) {
	switch to := p.peers.routes.await(p, time.Now().Add(Patience)); {
	case to.term != 0:
		return p, nil
	case to.client != nil:
		return to.client, nil
	case p.deleted.Load():
		return nil, queue.ErrDeleting
	}
	return nil, broker.ErrUnreachable
}

// Destroy implements broker.Backend.
func (p *Proxy) Destroy() {
	p.mu.Lock()
	p.deleted.Store(true)
	consumers := p.consumers
	p.consumers = nil
	p.mu.Unlock()
	p.peers.routes.forget(p.queue)
	for _, c := range consumers {
		c.relay.end(c)
	}
}

// retry blocks until try has had an answer from the node that serves the queue. It waits Patience for a way to the queue,
// and a Lease more for a leader that is recovering. All its own waiting goes through block.
func (p *Proxy) retry(block func(job func()), try func(path) error) error {
	routes, group, began := &p.peers.routes, p.peers.tasks, time.Now()
	for tries := 0; ; tries++ {
		to := routes.find(p)
		if to.client == nil {
			block(func() { to = routes.await(p, time.Now().Add(Patience)) })
		}
		if p.deleted.Load() {
			return queue.ErrDeleting
		}
		if to.client == nil {
			return p.outOfReach()
		}
		if err := try(to); !errors.Is(err, queue.ErrNotServing) {
			return err
		}
		limit := Patience
		if to.term != 0 {
			limit += Lease
		}
		if time.Since(began) >= limit || p.peers.broker.Env().Stopping() {
			return p.outOfReach()
		}
		block(func() { group.Sleep(backoff(tries), nil) })
	}
}

func runNow(job func()) { job() }

// repeatable takes the error of a request that does no harm if it is carried out twice, and has retry repeat that after a lost answer.
func repeatable(err error) error {
	if errors.Is(err, queue.ErrUnknownOutcome) {
		return queue.ErrNotServing
	}
	return err
}

// errOutOfReach is the cause of a request's failure if no node has served its queue.
var errOutOfReach = errors.New("the queue is out of reach")

func (p *Proxy) outOfReach() error {
	q, home := p.queue, p.home.Load()
	if home == 0 {
		return &amqperr.Error{Code: frame.ResourceError, Text: q.String() + " has no leader: a majority of its replicas is out of reach", Cause: errOutOfReach, Outage: true}
	}
	kind := "queue"
	if q.Durable() {
		kind = "durable queue"
	}
	text := fmt.Sprintf("home node '%s' of %s '%s' in vhost '%s' is down or inaccessible", p.peers.cluster.NodeName(home), kind, q.Name(), q.VHost())
	return &amqperr.Error{Code: frame.NotFound, Text: text, Cause: errOutOfReach, Outage: true}
}

// ask blocks for the answer of the node that serves the queue.
func (p *Proxy) ask(o op, arguments, result wire.Record) error {
	return p.retry(runNow, func(to path) error {
		err := p.peers.routes.untilSilent(to).ask(request{op: o, queue: p.queue.ID()}, arguments, result)
		if o.repeatable() {
			return repeatable(err)
		}
		return err
	})
}

// Status implements broker.Backend.
func (p *Proxy) Status(use bool) (queue.Status, error) {
	var result statusResult
	err := p.ask(opStatus, &flag{use}, &result)
	return queue.Status(result), err
}

// Purge implements broker.Backend.
func (p *Proxy) Purge() (count int, mustSync bool, err error) {
	var result amount
	err = p.ask(opPurge, nil, &result)
	return int(result.n), false, err
}

// Delete implements broker.Backend.
func (p *Proxy) Delete(when queue.Condition) (ready int, err error) {
	var result amount
	err = p.ask(opDelete, (*deleteArguments)(&when), &result)
	return int(result.n), err
}

// Browse implements broker.Backend.
func (p *Proxy) Browse(after message.ID, count, maxBody int) ([]queue.Listed, bool, error) {
	var result browseResult
	err := p.ask(opBrowse, &browseArguments{after, count, maxBody}, &result)
	return result.page, result.more, err
}

// Message implements broker.Backend.
func (p *Proxy) Message(id message.ID, maxBody int) (queue.Listed, error) {
	var result listed
	err := p.ask(opMessage, &browseArguments{id: id, maxBody: maxBody}, &result)
	return queue.Listed(result), err
}

// Drop implements broker.Backend.
func (p *Proxy) Drop(id message.ID) error { return p.ask(opDrop, &browseArguments{id: id}, nil) }

// Move implements broker.Backend.
func (p *Proxy) Move(target string, which queue.Selection) (queue.Transferred, error) {
	return p.transfer(opMove, target, which)
}

// Replay implements broker.Backend.
func (p *Proxy) Replay(which queue.Selection) (queue.Transferred, error) {
	return p.transfer(opReplay, "", which)
}

func (p *Proxy) transfer(o op, target string, which queue.Selection) (queue.Transferred, error) {
	var result transferResult
	err := p.ask(o, &transferArguments{target, which, which.IDs != nil}, &result)
	return queue.Transferred(result), err
}

// TransferLeadership blocks while it asks the queue's leader to hand over to the replica on a node.
func (p *Proxy) TransferLeadership(to uint32) error {
	return p.ask(opTransferLeadership, &amount{int64(to)}, nil)
}

// SetReport keeps what the serving node has said of the queue.
func (p *Proxy) SetReport(r *Report) { p.reported.Store(r) }

// Report returns what SetReport was last given, or an empty one.
func (p *Proxy) Report() Report {
	if r := p.reported.Load(); r != nil {
		return *r
	}
	return Report{}
}

// Stats implements broker.Backend. They are fresh if this node leads the queue, and otherwise as last reported.
func (p *Proxy) Stats() queue.Stats {
	if hosted := p.queue.Hosted(); hosted != nil {
		if stats := hosted.Stats(); stats.Serving {
			return stats
		}
	}
	return p.Report().Stats
}

// Depth implements broker.Backend.
func (p *Proxy) Depth() queue.Depth { return p.Stats().Depth }
