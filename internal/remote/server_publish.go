package remote

import (
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
	"google.golang.org/protobuf/encoding/protowire"
)

// inbound is one framePublish on its way into the queues that this node serves.
type inbound struct {
	server                       *server
	id, progress                 uint64
	atomic, moving, allOrNothing bool
	settlements                  []byte

	// Of the present message's queues: how many it has, those that are here, and the ids of those that refuse it unseen.
	offers  int
	queues  []*broker.Queue
	absent  []uint64
	refused []refusal
}

// receivePublish stores a frame as one batch, and answers once that could be confirmed.
func (s *server) receivePublish(body []byte) error {
	in := &inbound{server: s}
	if err := in.stage(body); err != nil {
		s.receiver.Abort()
		return err
	}
	var receipt queue.Receipt
	var finish func(queue.Receipt) queue.Receipt
	if in.atomic {
		receipt, finish = s.receiver.CommitTransaction(in.allOrNothing, in.settle)
	} else {
		receipt = s.receiver.Commit(in.moving)
	}
	b := s.peers.broker
	if receipt.Wait == nil && receipt.Future == nil && b.Synced(receipt.At) {
		in.answer(receipt)
		return nil
	}
	receipt.Refused = slices.Clone(receipt.Refused) // the next batch uses that list again
	s.peers.tasks.Go(func() {
		if receipt.Wait != nil {
			receipt.Wait()
		}
		if finish != nil {
			receipt = finish(receipt)
		}
		in.answer(b.AwaitDurable(receipt))
	})
	return nil
}

func (in *inbound) stage(body []byte) error {
	p, durable := message.Publishing{TTL: message.NoTTL}, false
	r := wire.NewReader(body)
	for r.Next() {
		switch r.Field() {
		case publishID:
			in.id = r.Uint()
		case publishProgress:
			in.progress = r.Uint()
		case publishAtomic:
			in.atomic = r.Bool()
		case publishMoving:
			in.moving = r.Bool()
		case publishAllOrNothing:
			in.allOrNothing = r.Bool()
		case publishSettlements:
			in.settlements = r.Bytes()
		case publishQueues:
			if !in.address(r.Bytes()) {
				r.Fail()
			}
		case publishDurable:
			durable = r.Bool()
		case publishDelay:
			p.Delay = int64(min(r.Uint(), message.MaxTTL))
		case publishTTL:
			p.TTL = int64(min(r.Uint()-1, message.MaxTTL))
		case publishMessage:
			if !p.Decode(r.Bytes()) || p.Decoded.Decode(p.View()) != nil || in.offers == 0 {
				return wire.ErrMalformed
			}
			in.stageMessage(&p, durable)
			p.Token += uint64(in.offers)
			p.TTL, p.Delay, durable = message.NoTTL, 0, false
		}
	}
	return r.Err()
}

// address reads the queues of the next messages, and reports whether the list is well formed.
func (in *inbound) address(ids []byte) bool {
	peers := in.server.peers
	in.queues, in.absent, in.offers = in.queues[:0], in.absent[:0], 0
	for ; len(ids) > 0; in.offers++ {
		id, size := protowire.ConsumeVarint(ids)
		if size < 0 {
			return false
		}
		ids = ids[size:]
		q, hosted, err := peers.hosted(id, in.progress)
		if err == nil && !hosted.UsesStoreBatch() {
			peers.cluster.AwaitFirstLeader(id)
		}
		switch {
		case err == nil && !slices.Contains(in.queues, q):
			in.queues = append(in.queues, q)
		case err != nil && (in.moving || !peers.discarded.has(id)):
			in.absent = append(in.absent, id)
		}
	}
	return true
}

func (in *inbound) stageMessage(p *message.Publishing, durable bool) {
	for _, id := range in.absent {
		in.refused = append(in.refused, refusal{offer: p.Token, queue: id, cause: failureOf(broker.ErrUnreachable)})
	}
	if len(in.queues) > 0 {
		in.server.receiver.Stage(in.queues, p, durable)
	}
}

// settle gives a transaction its outcomes, and fails it unless all of it can take effect.
func (in *inbound) settle(w *broker.Worker) error {
	in.server.mu.Lock()
	defer in.server.mu.Unlock()
	allHeld, err := in.server.settle(w, in.settlements)
	switch {
	case !allHeld || err != nil:
		return broker.ErrTakenBack
	case len(in.refused) > 0:
		return broker.ErrUnreachable
	}
	return nil
}

func (in *inbound) answer(receipt queue.Receipt) {
	outcome := published{id: in.id, failure: failureOf(receipt.Err), refusals: in.refused}
	for _, r := range receipt.Refused {
		outcome.refusals = append(outcome.refusals, refusal{offer: r.Token, queue: r.Queue.ID(), final: r.Final, cause: failureOf(r.Cause)})
	}
	in.server.link.Send(encodeFrame(framePublished, &outcome))
}
