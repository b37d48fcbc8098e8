package quorum

import (
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// producersKept is how many of the latest clients a queue remembers at least, and apart from those how many senders of copies.
const producersKept = 8 << 10

// producers says how far a queue has got with each producer that may send a message again.
// A Progress in it is never changed, only replaced, so the journal and the machine can share one.
type producers struct{ clients, copies generations }

type generations struct{ newer, older map[uint64]producer }

type producer struct {
	id     uint64
	copies bool
	queue.Progress
}

func (p *producer) Fields(c *wire.Codec) {
	wire.Number(c, 1, &p.id)
	wire.Number(c, 2, &p.Stored)
	wire.Number(c, 3, &p.Refused)
	c.Custom(4, func(b []byte) []byte { return wire.AppendBytes(b, 4, p.Others.AppendTo(nil)) }, p.Others.Decode)
	c.Bool(5, &p.copies)
}

func (all *producers) of(copies bool) *generations {
	if copies {
		return &all.copies
	}
	return &all.clients
}

func (all *producers) get(n queue.Number) queue.Progress {
	g := all.of(n.IsCopy())
	if p, known := g.newer[n.Producer]; known {
		return p.Progress
	}
	return g.older[n.Producer].Progress
}

func (all *producers) has(n queue.Number) bool { return all.get(n).Has(n.Value) }

func (all *producers) put(p producer) {
	g := all.of(p.copies)
	if g.newer == nil || len(g.newer) == producersKept {
		g.older, g.newer = g.newer, map[uint64]producer{}
	}
	g.newer[p.id] = p
}

// list returns the older ones first.
func (all *producers) list() (listed []producer) {
	for _, generation := range [...]map[uint64]producer{all.clients.older, all.clients.newer, all.copies.older, all.copies.newer} {
		for _, id := range slices.Sorted(maps.Keys(generation)) {
			listed = append(listed, generation[id])
		}
	}
	return listed
}

// changed adds a message that has been stored or refused to the changes of a note.
func (all *producers) changed(changes []producer, n queue.Number, refused bool) []producer {
	if n.Value == 0 {
		return changes
	}
	i := len(changes) - 1
	for i >= 0 && changes[i].id != n.Producer {
		i--
	}
	if i < 0 {
		i = len(changes)
		changes = append(changes, producer{n.Producer, n.IsCopy(), all.get(n).Clone()})
	}
	changes[i].Add(n, refused)
	return changes
}

// dropResent takes out of a share the messages that the queue has stored before. They are confirmed with the rest.
func (j *journal) dropResent(b *queue.Batch, share *queue.Share) {
	share.Messages = slices.DeleteFunc(share.Messages, func(i int32) bool {
		resent := j.clients.producers.has(b.Number(i))
		if resent {
			j.tokens = append(j.tokens, b.Staged[i].Token) // its first copy may not have been committed yet
		}
		return resent
	})
}
