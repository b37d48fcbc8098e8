package queue

import (
	"maps"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/store"
)

// A message of a group must not overtake an earlier one, so it is queued no higher than the lowest
// priority at which its group may still have a message. When in doubt it is queued low, which
// costs priority and never order.

const (
	// maxLaneGroups is how many groups with unsettled messages are told apart in one lane.
	maxLaneGroups = 256 << 10
	// At most this much of a recovered lane is read, under the lock, to learn its groups.
	maxRecallCount = 32 << 10
	maxRecallBytes = 64 << 20
	// fewGroups are not worth sweeping or freeing.
	fewGroups = 1 << 10
)

// laneGroups says which groups may have an unsettled message in one lane.
type laneGroups struct {
	lane   index.Lane
	latest map[uint64]index.Seq // by group
	kept   int                  // by the last sweep
	// The messages below unknown may be of any group. With recalled, reading them has been tried.
	unknown  index.Seq
	recalled bool
}

// lowerForGroup returns the priority at which to queue a message of a group that asks for level. noteLevel must follow.
func (q *Queue) lowerForGroup(level uint8, group uint64) uint8 {
	if q.groupLanes == nil {
		q.surveyGroupLanes()
	}
	for _, g := range q.groupLanes {
		if g.lane.Priority() < level && q.mayHoldGroup(g, group) {
			level = g.lane.Priority()
		}
	}
	return level
}

// noteLevel records where a message of a group has been queued.
func (q *Queue) noteLevel(group uint64, seq index.Seq) {
	g := q.groupLane(seq.Lane())
	if len(g.latest) >= fewGroups+2*g.kept {
		g.sweep(q.messages.Oldest(g.lane), seq)
	}
	g.latest[group] = seq
}

func (g *laneGroups) sweep(oldest, next index.Seq) {
	maps.DeleteFunc(g.latest, func(_ uint64, latest index.Seq) bool { return latest < oldest })
	if len(g.latest) > maxLaneGroups {
		g.latest, g.unknown, g.recalled = map[uint64]index.Seq{}, next, true
	}
	g.kept = len(g.latest)
}

func (q *Queue) groupLane(lane index.Lane) *laneGroups {
	for _, g := range q.groupLanes {
		if g.lane == lane {
			return g
		}
	}
	g := &laneGroups{lane: lane, latest: map[uint64]index.Seq{}}
	q.groupLanes = append(q.groupLanes, g)
	return g
}

// surveyGroupLanes notes the grouped messages that came before a restart or a Reset.
func (q *Queue) surveyGroupLanes() {
	for u := range q.messages.Usages {
		if u.Marked {
			q.groupLane(u.First.Lane()).unknown = u.First + index.Seq(u.Span.Count)
		}
	}
}

func (q *Queue) mayHoldGroup(g *laneGroups, group uint64) bool {
	oldest := q.messages.Oldest(g.lane)
	if oldest < g.unknown && !g.recalled {
		g.recalled = true
		if q.recallGroups(g) {
			g.unknown = 0
		}
	}
	return oldest < g.unknown || g.latest[group] >= oldest
}

// recallGroups reads the groups of a lane's unknown messages, and reports whether it has learned all.
func (q *Queue) recallGroups(g *laneGroups) bool {
	var chunks []index.Seq
	var total index.Totals
	for u := range q.messages.Usages {
		if u.Marked && u.First.Lane() == g.lane && u.First < g.unknown {
			chunks = append(chunks, u.First)
			total.Count += u.Totals.Count
			total.Bytes += u.Bytes
		}
	}
	if total.Count > maxRecallCount || total.Bytes > maxRecallBytes {
		return false
	}
	reader := q.env.Store.NewReader()
	defer reader.Release()
	for _, first := range chunks {
		if q.recallChunk(g, first, &reader) != nil {
			return false // a delivery will meet the error again, and report it
		}
	}
	return true
}

func (q *Queue) recallChunk(g *laneGroups, first index.Seq, reader *store.Reader) error {
	view := q.messages.View(first)
	defer view.Close()
	listed, err := view.List()
	for i := 0; i < len(listed) && listed[i].Item.Seq < g.unknown && err == nil; i++ {
		item := &listed[i].Item
		var member message.Group
		member, err = q.readGroup(reader, item)
		if member.Grouped {
			g.latest[member.Key] = max(g.latest[member.Key], item.Seq)
		}
	}
	return err
}

// freeGroupLanes gives back the memory of many groups once their messages have gone.
func (q *Queue) freeGroupLanes() {
	if q.messages.HasMarks() || q.journal.Pending().Count > 0 {
		return
	}
	if slices.ContainsFunc(q.groupLanes, func(g *laneGroups) bool { return g.kept > fewGroups }) {
		q.groupLanes = nil
	}
}
