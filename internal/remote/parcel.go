package remote

import (
	"errors"
	"math"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/internal/queue"
)

// parcel is the messages that a batch has for one node, packed as fields of a framePublish.
type parcel struct {
	// future has a part for each share, and with direct one more.
	future  *queue.Future
	peers   *Peers
	proxies []*Proxy
	offers  []offer // one for each message and queue, in the frame's order
	// shares are for the queues whose routes may send them again. direct says that there is anything else.
	shares []share
	direct bool
	// numbers has the last of each run of one client's messages.
	numbers []queue.Number
	// settlements are a transaction's.
	settlements                      []settlement
	atomic, moving, booked, prepares bool

	// body goes back to its pool with the last of its holders. The lock of routes guards both.
	body    []byte
	holders int
	size    int

	// first spares the usual parcel, which is for one queue, two allocations.
	first struct {
		proxy [1]*Proxy
		share [1]share
	}
}

type offer struct {
	token uint64
	queue uint32 // in parcel.proxies
	at    uint32 // where the message's fields begin in the body
}

// settlement is an outcome for a delivery of a session.
type settlement struct {
	session *session
	tag     uint64
	outcome queue.Outcome
}

func (p *parcel) noteNumber(n queue.Number) {
	if last := len(p.numbers) - 1; last >= 0 && p.numbers[last].Producer == n.Producer {
		p.numbers[last] = n
	} else if n.Value != 0 && !n.IsCopy() {
		p.numbers = append(p.numbers, n)
	}
}

func (p *parcel) release() {
	p.holders--
	if p.holders == 0 {
		buffers.Put(p.body)
		p.body = nil
	}
}

// share is the part of a parcel for one queue.
type share struct {
	parcel *parcel
	queue  uint32 // in parcel.proxies

	route  *route
	serial uint64
	sentIn *transmission
	done   bool
	// lastSentIn is set instead of sentIn once the queue has been deleted. Only its leader knows whether that took the messages along.
	lastSentIn *transmission
}

func (s *share) proxy() *Proxy { return s.parcel.proxies[s.queue] }

func (s *share) fail(cause error) { s.resolve(nil, cause) }

// resolve ends the share's part of the future. It takes the refusals of its own queue or, with a cause, refuses all its messages.
func (s *share) resolve(refused []queue.Refusal, cause error) {
	if cause != nil {
		refused = s.parcel.refuseAll(cause, func(queue uint32) bool { return queue == s.queue })
	}
	s.parcel.resolve(refused, cause)
}

// drop follows the deletion of the share's queue. That takes the messages along, unless they are safe in another,
// or it may have been deleted for being empty.
func (s *share) drop() {
	p := s.parcel
	// A booking has kept it from being deleted for being empty.
	discarded := s.proxy().isDiscarded() || p.booked
	if len(p.offers) > 0 && (p.moving || !discarded) {
		s.fail(broker.ErrDeletedUnderWay)
	} else {
		s.resolve(nil, nil)
	}
}

// isDirect reports whether a queue has no share.
func (p *parcel) isDirect(queue uint32) bool {
	_, found := slices.BinarySearchFunc(p.shares, queue, func(s share, queue uint32) int { return int(s.queue) - int(queue) })
	return !found
}

func (p *parcel) refuseAll(cause error, covers func(queue uint32) bool) (refused []queue.Refusal) {
	for _, o := range p.offers {
		if covers(o.queue) {
			refused = append(refused, queue.Refusal{Token: o.token, Cause: cause, Queue: p.proxies[o.queue].queue})
		}
	}
	return refused
}

// resolve ends one part of the future.
func (p *parcel) resolve(refused []queue.Refusal, cause error) {
	if cause != nil {
		p.peers.unsent.add(p.numbers)
	}
	if !errors.Is(cause, broker.ErrCommitRefused) { // which leaves the deliveries with their consumers
		p.settle(cause == nil && len(refused) == 0)
	}
	if len(refused) > 0 && !p.atomic {
		cause = nil // the refusals say it all
	}
	p.future.Resolve(refused, cause)
}

// directPart stands for all the queues that have no share.
const directPart = math.MaxUint32

// identify sorts refusals by the share that they are for.
func (p *parcel) identify(refusals []refusal) (map[uint32][]queue.Refusal, error) {
	if len(refusals) == 0 {
		return nil, nil
	}
	places, refused := map[uint64]uint32{}, map[uint32][]queue.Refusal{}
	for i, proxy := range p.proxies {
		places[proxy.queue.ID()] = uint32(i)
	}
	for _, r := range refusals {
		place, known := places[r.queue]
		if !known || r.offer >= uint64(len(p.offers)) { // some message has been refused, and there is no telling which
			return nil, queue.ErrUnknownOutcome
		}
		one := queue.Refusal{Token: p.offers[r.offer].token, Cause: r.cause.err(), Queue: p.proxies[place].queue, Final: r.final}
		if p.isDirect(place) {
			place = directPart
		}
		refused[place] = append(refused[place], one)
	}
	return refused, nil
}

// settle gives a transaction's outcomes again, the ordinary way. Until now their sessions have claimed the deliveries from any new leader.
func (p *parcel) settle(committed bool) {
	if p.direct {
		return
	}
	for i := range p.settlements {
		if !committed {
			p.settlements[i].outcome = queue.Requeue
		} else if p.prepares { // which no leader acts on, for the outcome is now the queue's to give
			p.settlements[i].outcome = queue.Release
		}
	}
	settleAll(p.settlements)
}
