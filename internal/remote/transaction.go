package remote

import (
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// The operations here are for transactions over several sites. Their outcomes are prepared by a framePublish.

type transactionArguments struct {
	queue.Transaction
	committed bool
	intent    []byte
	token     broker.Token
}

func (a *transactionArguments) Fields(c *wire.Codec) {
	a.Transaction.Fields(c)
	c.Bool(4, &a.committed)
	c.Bytes(5, &a.intent)
	wire.Number(c, 6, &a.token)
}

type decisionResult broker.Decision

func (r *decisionResult) Fields(c *wire.Codec) {
	c.Bool(1, &r.Committed)
	wire.Number(c, 2, &r.Newer)
	c.Bool(3, &r.Aborted)
}

type fenceArguments struct{ queue uint64 }

func (a *fenceArguments) Fields(c *wire.Codec) { wire.Number(c, 1, &a.queue) }

// Decide implements broker.Backend.
func (p *Proxy) Decide(t queue.Transaction, intent []byte, token broker.Token) (broker.Decision, error) {
	var result decisionResult
	err := p.ask(opDecide, &transactionArguments{Transaction: t, intent: intent, token: token}, &result)
	return broker.Decision(result), err
}

// Fence implements broker.Backend.
func (p *Proxy) Fence(queue uint64) (awaited bool, err error) {
	var result flag
	err = p.ask(opFence, &fenceArguments{queue}, &result)
	return result.set, err
}

// Conclude implements broker.Backend.
func (p *Proxy) Conclude(t queue.Transaction, committed bool) error {
	return p.ask(opConclude, &transactionArguments{Transaction: t, committed: committed}, nil)
}

// IsCommitting blocks, and reports whether a transaction's node may still be at work on it.
func (p *Peers) IsCommitting(t queue.Transaction) bool {
	p.mu.Lock()
	a, absent := p.observe(t.Node)
	p.mu.Unlock()
	if absent {
		return !a.ended && time.Since(a.since) < Lease
	}
	for _, to := range p.routes.answering() {
		if to.node == t.Node {
			var result flag
			return to.ask(request{op: opIsCommitting}, &transactionArguments{Transaction: t}, &result) != nil || result.set
		}
	}
	return true
}

func (c *call) decide(a *transactionArguments) (wire.Record, error) {
	decision, err := c.hosted.Decide(a.Transaction, a.intent, a.token)
	return (*decisionResult)(&decision), err
}

func (c *call) fence(a *fenceArguments) (wire.Record, error) {
	awaited, err := c.hosted.Fence(a.queue)
	return &flag{awaited}, err
}

func (c *call) conclude(a *transactionArguments) (wire.Record, error) {
	return nil, c.hosted.Conclude(a.Transaction, a.committed)
}

func (c *call) isCommitting(a *transactionArguments) (wire.Record, error) {
	return &flag{c.server.peers.broker.IsCommitting(a.Transaction)}, nil
}
