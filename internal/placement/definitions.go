package placement

import (
	"context"
	"errors"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/remote"
)

// agreeTimeout bounds one change to the definitions, with all its tries.
const agreeTimeout = 15 * time.Second

var (
	errNoMajority = amqperr.Outagef(frame.ResourceError, "definitions cannot change while a majority of the cluster's nodes is out of reach")
	errUndecided  = amqperr.Outagef(frame.InternalError, "the cluster did not decide in time, and the change may yet take effect")
)

// Agree implements broker.Cluster.
func (n *Node) Agree(attempt broker.Attempt) error {
	if n.hasMajority() {
		_ = n.CatchUp() // a minority may still use what it knows
	}
	changed, err := n.submit(attempt)
	if changed { // so that a message published on another node next is routed by the change
		n.peers.SpreadDefinitions()
	}
	return err
}

// CatchUp implements broker.Cluster.
func (n *Node) CatchUp() error {
	ctx, cancel := context.WithTimeout(n.tasks.Context(), remote.Patience)
	defer cancel()
	if !n.joined.Load() || n.options.Definitions.Barrier(ctx) != nil {
		return errNoMajority
	}
	return nil
}

// AgreeEventually implements broker.Cluster.
func (n *Node) AgreeEventually(attempt broker.Attempt) {
	n.tasks.Go(func() {
		for {
			if _, err := n.submit(attempt); err == nil || !n.tasks.Sleep(time.Second/2, nil) {
				return
			}
		}
	})
}

// electionWait is how long an attempt is repeated with no leader, which may only mean that one is being elected.
const electionWait = time.Second

// submit is Agree with no waiting for other nodes, before or after.
func (n *Node) submit(attempt broker.Attempt) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(n.tasks.Context(), agreeTimeout)
	defer cancel()
	for lastLed := time.Now(); ; {
		if n.hasMajority() {
			lastLed = time.Now()
		}
		proposal, err := attempt()
		// A stop waits for a client's attempt, and so does all that its clients held.
		mayWait := ctx.Err() == nil && time.Since(lastLed) < electionWait && !n.broker.Env().Stopping()
		if errors.Is(err, queue.ErrDeleting) && mayWait && n.tasks.Sleep(remote.RetryPause/10, nil) {
			changed = true // by whoever deletes the queue
			continue
		}
		if proposal == nil {
			return changed && err == nil, err
		}
		if !n.joined.Load() || ctx.Err() != nil {
			return false, errNoMajority
		}
		switch err := n.options.Definitions.Submit(ctx, proposal); {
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
func (n *Node) hasMajority() bool {
	return n.joined.Load() && n.options.Definitions.Status().Leader != 0
}

// Applied implements broker.Cluster.
func (n *Node) Applied(policiesChanged bool) {
	if policiesChanged {
		n.unreconciled.Notify()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.advanced)
	n.progress, n.advanced = n.broker.Catalog().Progress(), make(chan struct{})
}

// AwaitDefinitions implements remote.Cluster. A node whose disk hangs waits only a moment, or it would hold up every change on the others.
func (n *Node) AwaitDefinitions(progress uint64) bool {
	for began := time.Now(); ; {
		n.mu.Lock()
		reached, advanced := n.progress >= progress, n.advanced
		n.mu.Unlock()
		limit := remote.Patience
		if !reached && n.joined.Load() && n.options.Definitions.Status().Stalled {
			limit = remote.RetryPause
		}
		if reached || time.Since(began) >= limit || !n.tasks.Sleep(remote.RetryPause, advanced) {
			return reached
		}
	}
}
