package quorum

import (
	"cmp"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// clients is what a queue's replicas remember of those who use it. It changes only by notes, which do no harm if they are applied again in order.
type clients struct {
	// known is false until there has been a note. The first format had none, and recorded too little to tell which messages it had delivered.
	known bool
	// consuming has the run of each node that may hold messages. A new leader waits for those.
	consuming map[uint32]uint64
	senders   map[uint32]*sender
	producers producers
	prepared  prepared
	// handedOverBy is the Run of the queue.Renumbering that holds, if the queue was a classic one.
	handedOverBy uint64
	standing
}

// standing is what decides on the queue's deletion.
type standing struct {
	// used says that an auto-delete queue has had a consumer.
	used, condemned bool
}

// sender is how far a node's shares have been taken.
type sender struct {
	queue.Ticket // of the last
	// refusals are those of the shares from its floor on, in order.
	refusals []refusal
}

// refusal names a message by its share, and by its token, which is the same each time that the share is sent.
type refusal struct {
	serial, token uint64
	final         bool
}

// note is a change to clients.
type note struct {
	// whole says that it replaces all that came before.
	whole bool
	// consuming has a run of zero for a node that holds nothing any more.
	consuming    []queue.Origin
	senders      []sender
	producers    []producer
	prepared     []queue.Prepared
	concluded    []queue.Transaction
	handedOverBy uint64
	// letters are for the machine, and no part of clients.
	letters []queue.Letter
	standing
	// unused undoes used.
	unused bool
}

func (n *note) Fields(c *wire.Codec) {
	c.Bool(1, &n.whole)
	wire.Repeated(c, 2, &n.consuming, originFields)
	wire.Repeated(c, 3, &n.senders, (*sender).Fields)
	c.Bool(4, &n.used)
	c.Bool(5, &n.unused)
	c.Bool(6, &n.condemned)
	wire.Repeated(c, 7, &n.producers, (*producer).Fields)
	wire.Repeated(c, 8, &n.letters, letterFields)
	wire.Repeated(c, 9, &n.prepared, (*queue.Prepared).Fields)
	wire.Repeated(c, 10, &n.concluded, (*queue.Transaction).Fields)
	wire.Number(c, 11, &n.handedOverBy)
}

func originFields(o *queue.Origin, c *wire.Codec) {
	wire.Number(c, 1, &o.Node)
	wire.Number(c, 2, &o.Run)
}

func (s *sender) Fields(c *wire.Codec) {
	originFields(&s.From, c)
	wire.Number(c, 3, &s.Serial)
	wire.Number(c, 4, &s.Floor)
	wire.Repeated(c, 5, &s.refusals, func(r *refusal, c *wire.Codec) {
		wire.Number(c, 1, &r.serial)
		wire.Number(c, 2, &r.token)
		c.Bool(3, &r.final)
	})
}

func (all *clients) apply(n *note) {
	all.known = all.known && !n.whole
	all.begin()
	for _, o := range n.consuming {
		if o.Run == 0 {
			delete(all.consuming, o.Node)
		} else {
			all.consuming[o.Node] = o.Run
		}
	}
	for i := range n.senders {
		all.advance(&n.senders[i])
	}
	for _, p := range n.producers {
		all.producers.put(p)
	}
	all.prepared.apply(n)
	all.handedOverBy = cmp.Or(n.handedOverBy, all.handedOverBy)
	all.used = (all.used || n.used) && !n.unused
	all.condemned = all.condemned || n.condemned
}

func (all *clients) begin() {
	if !all.known {
		*all = clients{known: true, consuming: map[uint32]uint64{}, senders: map[uint32]*sender{}, prepared: prepared{}}
	}
}

func (all *clients) advance(next *sender) {
	all.begin()
	s := all.senders[next.From.Node]
	if s == nil || s.From != next.From {
		s = new(sender)
		all.senders[next.From.Node] = s
	}
	if next.Serial <= s.Serial {
		return
	}
	s.Ticket = next.Ticket
	s.refusals = append(s.refusals[s.firstRefusal(next.Floor):], next.refusals...)
}

// firstRefusal returns where those of a share begin, or would.
func (s *sender) firstRefusal(serial uint64) int {
	i, _ := slices.BinarySearchFunc(s.refusals, serial, func(r refusal, serial uint64) int {
		if r.serial < serial {
			return -1
		}
		return 1
	})
	return i
}

// judge takes a node's shares only in order. It may skip those that the node no longer waits for.
func (all *clients) judge(t queue.Ticket) (queue.Verdict, []refusal) {
	s := all.senders[t.From.Node]
	if s == nil || s.From != t.From {
		s = new(sender)
	}
	switch {
	case t.Serial == 0:
		return queue.Fresh, nil
	case t.Serial <= s.Serial:
		return queue.Repeated, s.refusals[s.firstRefusal(t.Serial):s.firstRefusal(t.Serial+1)]
	case t.Serial == max(s.Serial+1, t.Floor):
		return queue.Fresh, nil
	}
	return queue.Untimely, nil
}

// whole returns the note that makes a copy.
func (all *clients) whole() *note {
	n := &note{whole: true, producers: all.producers.list(), prepared: all.prepared.list(), handedOverBy: all.handedOverBy, standing: all.standing}
	for _, node := range slices.Sorted(maps.Keys(all.consuming)) {
		n.consuming = append(n.consuming, queue.Origin{Node: node, Run: all.consuming[node]})
	}
	for _, node := range slices.Sorted(maps.Keys(all.senders)) {
		n.senders = append(n.senders, *all.senders[node])
	}
	return n
}
