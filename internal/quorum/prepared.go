package quorum

import (
	"cmp"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/queue"
)

// prepared are the outcomes that wait for their transactions to be concluded.
type prepared map[queue.Transaction][]queue.Prepared

func (all prepared) apply(n *note) {
	for _, p := range n.prepared {
		again := func(known queue.Prepared) bool { return slices.Equal(known.Messages, p.Messages) }
		if parts := all[p.Transaction]; !slices.ContainsFunc(parts, again) {
			all[p.Transaction] = append(parts, p)
		}
	}
	for _, t := range n.concluded {
		delete(all, t)
	}
}

func (all prepared) list() (listed []queue.Prepared) {
	inOrder := func(a, b queue.Transaction) int {
		return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Value, b.Value))
	}
	for _, t := range slices.SortedFunc(maps.Keys(all), inOrder) {
		listed = append(listed, all[t]...)
	}
	return listed
}

func (j *journal) Prepare(_ *queue.Work, p queue.Prepared) {
	if j.term != 0 {
		j.note(&note{prepared: []queue.Prepared{p}})
	}
}

func (j *journal) Conclude(t queue.Transaction) {
	if j.term != 0 {
		j.note(&note{concluded: []queue.Transaction{t}})
	}
}
