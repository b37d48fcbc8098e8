package queue

import (
	"maps"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// maxIdleGroups is how many groups a queue remembers before it forgets those with no message out.
const maxIdleGroups = 32 << 10

// readGroup gives none for a message that damage has lost.
func (q *Queue) readGroup(reader *store.Reader, item *index.Item) (message.Group, error) {
	var m message.Message
	if err := reader.Read(&q.Stored, item, &m); err != nil && !store.IsLoss(err) {
		return message.Group{}, err
	}
	return message.GroupOf(m.Headers()), nil
}

type group struct {
	owner *Consumer
	out   []index.Seq // what the owner was given, and may still hold
	ended bool
	// passed says that other consumers have passed over a message of it, so they must look again when it is forgotten.
	passed bool
}

// busy forgets what has been settled or put back, and reports whether anything is left.
func (g *group) busy(messages *index.Queue) bool {
	g.out = slices.DeleteFunc(g.out, func(seq index.Seq) bool { return !messages.IsOut(seq) })
	return len(g.out) > 0
}

// groups says who owns each of a queue's groups. A group never changes hands while its owner holds a message of it.
type groups struct {
	byKey   map[uint64]*group
	kept    int         // by the last sweep
	leavers []*Consumer // that have gone, and hold messages of their groups
}

// owner returns who should get a message that a consumer is looking at. With moved, every cursor has been rewound.
func (gs *groups) owner(messages *index.Queue, m message.Group, c *Consumer) (owner *Consumer, moved bool) {
	g := gs.byKey[m.Key]
	if !m.Grouped || g == nil || g.owner == c {
		return c, false
	}
	if g.ended && !g.busy(messages) {
		delete(gs.byKey, m.Key)
		if g.passed {
			messages.Rewind()
		}
		return c, g.passed
	}
	g.passed = true
	return g.owner, false
}

// assign notes that a consumer has been given a message, and reports whether that began its ownership.
func (gs *groups) assign(messages *index.Queue, m message.Group, c *Consumer, seq index.Seq) (first bool) {
	g := gs.byKey[m.Key]
	first = g == nil || g.ended
	if g == nil {
		if gs.byKey == nil {
			gs.byKey = map[uint64]*group{}
		} else if len(gs.byKey) >= maxIdleGroups+2*gs.kept {
			gs.forget(messages, func(g *group) bool { return !g.busy(messages) })
			gs.kept = len(gs.byKey)
		}
		g = &group{owner: c}
		gs.byKey[m.Key] = g
	}
	if len(g.out) == cap(g.out) && g.busy(messages) {
		g.out = slices.Grow(g.out, len(g.out)) // so that the next clearing is as far off as this one was long
	}
	g.out, g.ended = append(g.out, seq), m.Last
	return first
}

func (gs *groups) forget(messages *index.Queue, gone func(*group) bool) {
	passed := false
	maps.DeleteFunc(gs.byKey, func(_ uint64, g *group) bool {
		forgotten := gone(g)
		passed = passed || forgotten && g.passed
		return forgotten
	})
	if passed {
		messages.Rewind()
	}
}

// leave frees a consumer's groups, except those of which it still holds a message.
func (gs *groups) leave(messages *index.Queue, c *Consumer) {
	holds := false
	gs.forget(messages, func(g *group) bool {
		busy := g.owner == c && g.busy(messages)
		holds = holds || busy
		return g.owner == c && !busy
	})
	if holds {
		gs.leavers = append(gs.leavers, c)
	}
}

func (gs *groups) releaseLeavers(messages *index.Queue) {
	gs.leavers = slices.DeleteFunc(gs.leavers, func(c *Consumer) bool {
		if c.unsettled == 0 {
			gs.forget(messages, func(g *group) bool { return g.owner == c })
		}
		return c.unsettled == 0
	})
}
