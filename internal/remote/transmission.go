package remote

import (
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// transmission is a framePublish that awaits its answer.
type transmission struct {
	parcel *parcel
	// whole says that it has the parcel's body as it is, with the direct part. Otherwise it has one share.
	whole  bool
	size   int
	shares []*share
	first  [1]*share
}

// appendHead needs the lock of routes. It appends the fields that differ between the transmissions of a parcel.
func (t *transmission) appendHead(b []byte) []byte {
	p := t.parcel
	b = p.peers.unsent.appendTo(b, p.numbers)
	for _, s := range t.shares {
		r := s.route
		b = ticket{queue: r.id, term: r.term, serial: s.serial, floor: r.pending[0].serial}.appendTo(b)
	}
	for i := 0; i < len(p.shares) && t.whole; i++ {
		if s := &p.shares[i]; s.sentIn != t {
			b = ticket{queue: s.proxy().queue.ID()}.appendTo(b)
		}
	}
	var outcomes runs
	var last *session
	var id uint64
	for _, s := range p.settlements {
		if s.session != last {
			last, id = s.session, s.session.boundID()
		}
		outcomes.add(id, s.outcome, s.tag)
	}
	return wire.AppendBytes(b, publishSettlements, outcomes.end())
}

// body needs the lock of routes. That of a share alone has only its messages, or a parcel would be sent once for each of its queues.
func (t *transmission) body() []byte {
	p := t.parcel
	if t.whole || len(p.proxies) == 1 {
		return p.body
	}
	s := t.shares[0]
	b := wire.AppendBool(nil, publishMoving, p.moving)
	b = wire.AppendBool(b, publishBooked, p.booked)
	b = wire.AppendBytes(b, publishQueues, protowire.AppendVarint(nil, s.route.id))
	first := 0
	for i, o := range p.offers {
		if o.at != p.offers[first].at {
			first = i
		}
		if o.queue == s.queue {
			b = append(wire.AppendUint(b, publishPlace, uint64(first)), leadingMessage(p.body[o.at:])...)
		}
	}
	return b
}

// leadingMessage returns the fields of the first message.
func leadingMessage(fields []byte) []byte {
	in := wire.NewReader(fields)
	for more := true; more; {
		more = in.Next() && in.Field() != publishMessage
	}
	return fields[:len(fields)-len(in.Rest())]
}

// conclude takes the answer.
func (t *transmission) conclude(r *routes, outcome *published) {
	refused, err := t.parcel.identify(outcome.refusals)
	cause := cmp.Or(outcome.failure.err(), err)
	if cause != nil && len(outcome.bounced) == 0 { // before the routes send what follows
		t.parcel.peers.unsent.add(t.parcel.numbers)
	}
	if len(t.shares) > 0 {
		for _, s := range r.answered(t, outcome) {
			s.resolve(refused[s.queue], cause)
		}
	}
	t.resolveDirect(refused[directPart], cause)
}

// lose follows the loss of the link. The routes send their shares again.
func (t *transmission) lose(r *routes) {
	r.mu.Lock()
	for _, s := range t.shares {
		if s.lastSentIn == t {
			s.drop()
		}
	}
	r.mu.Unlock()
	t.resolveDirect(nil, queue.ErrUnknownOutcome)
}

func (t *transmission) resolveDirect(refused []queue.Refusal, cause error) {
	p := t.parcel
	if !t.whole || !p.direct {
		return
	}
	if cause != nil {
		refused = p.refuseAll(cause, p.isDirect)
	}
	p.resolve(refused, cause)
}
