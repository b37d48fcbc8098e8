package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

// agreeTimeout bounds one change to a cluster's definitions, with all its tries.
const agreeTimeout = 15 * time.Second

var (
	errNoMajority = amqperr.Errorf(frame.ResourceError, "definitions cannot change while a majority of the cluster's nodes is out of reach")
	errUndecided  = amqperr.Errorf(frame.InternalError, "the cluster did not decide in time, and the change may yet take effect")
	// errAgain is from an attempt that has met a queue whose deletion is under way.
	errAgain = amqperr.Errorf(frame.ResourceError, "the queue is being deleted")
)

// proposal is the error of define in a cluster, where a change takes effect only by Follow.
type proposal struct{ data []byte }

func (*proposal) Error() string { return "the cluster has yet to agree" }

// define needs the locks under which the commands were worked out.
func (b *Broker) define(commands ...catalog.Command) error {
	if len(commands) == 0 {
		return nil
	}
	if b.Clustered() {
		return &proposal{b.catalog.Propose(commands...)}
	}
	b.timers.stir()
	return amqperr.Storage(b.catalog.Apply(commands...))
}

// catalogues reports whether a definition belongs in the catalog.
func (b *Broker) catalogues(durable bool) bool { return durable || b.Clustered() }

// agree runs an attempt at reading or changing definitions. In a cluster it blocks: the attempt sees
// every change that has returned on any node, is repeated if another overtakes it, and returns once
// every node in reach has it.
func (b *Broker) agree(attempt func() error) error {
	if !b.Clustered() {
		err := attempt()
		if !b.Clustered() || !errors.As(err, new(*proposal)) { // or one has just been founded
			return err
		}
	}
	c := b.cluster.Load()
	if c.hasMajority() {
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		_ = c.Definitions.Barrier(ctx) // a minority may still use what it knows
	}
	changed, err := c.submit(attempt)
	if changed {
		c.spread()
	}
	return err
}

func (c *Client) agree(attempt func() error) (err error) {
	b := c.vhost.broker
	if !b.Clustered() {
		return b.agree(attempt)
	}
	c.block(func() { err = b.agree(attempt) })
	return err
}

// submit is agree with no waiting for other nodes, before or after.
func (c *cluster) submit(attempt func() error) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(c.ctx, agreeTimeout)
	defer cancel()
	for {
		var p *proposal
		err = attempt()
		if errors.Is(err, errAgain) && ctx.Err() == nil && c.hasMajority() && c.pause(retryPause/10, nil) {
			continue
		}
		if !errors.As(err, &p) {
			return false, err
		}
		if !c.joined.Load() || ctx.Err() != nil {
			return false, errNoMajority
		}
		err = c.Definitions.Submit(ctx, p.data)
		switch {
		case err == nil:
			return true, nil
		case errors.Is(err, consensus.ErrNoMajority):
			return false, errNoMajority
		case !errors.Is(err, catalog.ErrConflict):
			return false, errUndecided
		}
	}
}

// hasMajority is a guess, which saves waiting for a refusal.
func (c *cluster) hasMajority() bool { return c.joined.Load() && c.Definitions.Status().Leader != 0 }

// spread waits until every node in reach has caught up, so that a message published there next is routed by the change.
func (c *cluster) spread() {
	var all sync.WaitGroup
	for _, link := range c.routes.links() {
		if link.node != c.self {
			all.Add(1)
			link.call(&request{Op: opCatchUp}, func(*reply) { all.Done() })
		}
	}
	all.Wait()
}

// Blocker lets a client's calls wait without holding up the goroutine that makes them.
type Blocker interface {
	// Block returns once job has run, perhaps on another goroutine.
	Block(job func())
}

// SetBlocker must come before the client's other calls.
func (c *Client) SetBlocker(b Blocker) { c.blocker = b }

func (c *Client) block(job func()) {
	if c.blocker == nil {
		job()
	} else {
		c.blocker.Block(job)
	}
}
