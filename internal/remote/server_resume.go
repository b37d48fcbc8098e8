package remote

import (
	"math"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// The operations here carry a node's sessions from one leader to the next.

// resume applies a session's last outcomes, and then opens it here unless it has been closed.
// A node for which the leader does not wait has been given up, so what its clients hold has been taken back.
func (c *call) resume(a *resumeArguments) (wire.Record, error) {
	s := c.server
	if c.replica == nil || s.sessions[c.request.session] != nil {
		return nil, errMalformedRequest
	}
	if a.handedOverBy != 0 && a.handedOverBy != c.replica.HandedOverBy() { // so its numbers may be those of other messages
		return nil, broker.ErrTakenBack
	}
	if err := c.replay(a.outcomes); err != nil || c.request.session == 0 {
		return nil, err
	}
	awaited := s.peers.awaited(c.queue, c.term, s.from.Node) == s.from.Run
	if !awaited && slices.ContainsFunc(a.consumers, func(rc resumedConsumer) bool { return len(rc.held) > 0 }) {
		return nil, broker.ErrTakenBack
	}
	resumptions := make([]broker.Resumption, len(a.consumers))
	for i := range a.consumers {
		rc := &a.consumers[i]
		if !awaited {
			rc.subscription.rank, rc.served, rc.groups = 0, false, nil
		}
		if err := c.decodeResumption(&resumptions[i], rc, a.gets); err != nil {
			return nil, err
		}
	}
	session := s.newSession(c, !a.gets)
	session.SetSharedPrefetch(a.sharedPrefetch)
	complete := session.Resume(s.worker, c.hosted, a.lastTag, resumptions)
	result := new(resumeResult)
	for i := range resumptions {
		r, number := &resumptions[i], a.consumers[i].number
		if r.Consumer != nil {
			session.add(r.Consumer, number)
		}
		result.consumers = append(result.consumers, resumedResult{number, r.Rank, failureOf(r.Err)})
	}
	if !complete {
		return nil, broker.ErrTakenBack
	}
	return result, nil
}

func (c *call) decodeResumption(r *broker.Resumption, rc *resumedConsumer, gets bool) (err error) {
	r.Claim = queue.Claim{Subscribed: rc.subscription.tag != "", Served: rc.served, Fetched: gets, Groups: rc.groups}
	if len(rc.held)%3 != 0 {
		return errMalformedRequest
	}
	for held := range slices.Chunk(rc.held, 3) {
		h := holdingOf(held)
		_, h.Committing = slices.BinarySearch(rc.committing, held[0])
		r.Tags, r.Held = append(r.Tags, held[0]), append(r.Held, h)
	}
	if r.Subscribed {
		r.ProxySubscription, err = c.subscription(&rc.subscription)
	}
	return err
}

// holdingOf takes three numbers, of which the last two are a Seq and a count of returns.
func holdingOf(numbers []uint64) queue.Holding {
	return queue.Holding{Seq: index.Seq(numbers[1]), Returns: uint16(min(numbers[2], math.MaxUint16))}
}

func (c *call) replay(outcomes []uint64) error {
	if len(outcomes)%3 != 0 {
		return errMalformedRequest
	}
	var run []queue.Holding
	for i := 0; i < len(outcomes); i += 3 {
		run = append(run, holdingOf(outcomes[i:]))
		if i+3 < len(outcomes) && outcomes[i+3] == outcomes[i] {
			continue
		}
		if outcomes[i] > uint64(queue.PassedOn) {
			return errMalformedRequest
		}
		if err := c.hosted.Base().ApplyOutcomes(c.server.worker, queue.Outcome(outcomes[i]), run); err != nil {
			return err
		}
		run = run[:0]
	}
	return nil
}

// report says that the node has resumed all its sessions of the queue. One that has restarted has none of those that were awaited.
func (c *call) report(left *flag) (wire.Record, error) {
	s := c.server
	run := s.peers.awaited(c.queue, c.term, s.from.Node)
	lost := run != 0 && run != s.from.Run
	if run != 0 && s.present[presence{c.queue, c.term}] == 0 {
		c.replica.Leave(c.term, s.from.Node, lost)
	}
	s.peers.reported(c.queue, c.term, s.from.Node, left.set, lost)
	return nil, nil
}

// checkpoint has nothing to do, since every such request is answered only once all that came before it is committed.
func (*call) checkpoint() (wire.Record, error) { return nil, nil }

func (c *call) depose(term *amount) (wire.Record, error) {
	if c.replica != nil {
		c.replica.Depose(uint64(term.n))
	}
	return nil, nil
}
