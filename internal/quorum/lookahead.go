package quorum

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/consensus"
)

// foresight is what a follower knows of committed entries that it has yet to apply.
// While consumers keep up, it saves the follower from storing nearly every message a second time.
type foresight struct {
	// settled has what the entries of the last two calls of LookAhead settle.
	settled [2]settledRuns
	// last has the last message that is enqueued in each lane.
	last []index.Seq
}

// settledRuns are in order.
type settledRuns []settledRun

type settledRun struct {
	first index.Seq
	count uint64
}

var _ consensus.Lookahead = (*machine)(nil)

// LookAhead implements consensus.Lookahead.
func (m *machine) LookAhead(entries [][]byte) {
	var runs settledRuns
	for _, data := range entries {
		var err error
		m.records, err = parseEntry(m.records[:0], data, m.ahead.noteEnqueued)
		if err == nil { // or Apply will report it
			runs.note(m.records)
		}
		clear(m.records)
	}
	slices.SortFunc(runs, func(a, b settledRun) int { return cmp.Compare(a.first, b.first) })
	m.ahead.settled = [2]settledRuns{runs, m.ahead.settled[0]}
}

func (f *foresight) noteEnqueued(seq index.Seq) (wanted bool) {
	if i := laneIndex(f.last, seq.Lane()); i >= 0 {
		f.last[i] = seq
	} else {
		f.last = append(f.last, seq)
	}
	return false
}

// needs reports whether a message must be stored. The last of a lane is stored even if it is settled:
// that tells where the lane ends, and without it this replica would hand out the same numbers again as leader.
func (f *foresight) needs(seq index.Seq) bool {
	i := laneIndex(f.last, seq.Lane())
	if i < 0 || seq >= f.last[i] {
		return true
	}
	settled := f.settled[1].has(seq) || f.settled[0].has(seq)
	return !settled
}

func laneIndex(seqs []index.Seq, lane index.Lane) int {
	return slices.IndexFunc(seqs, func(seq index.Seq) bool { return seq.Lane() == lane })
}

// note joins runs that touch, so that a consumer which acknowledges in order leaves one to search.
func (s *settledRuns) note(records []record) {
	for i := range records {
		rec, last := &records[i], len(*s)-1
		switch {
		case rec.kind != recordSettle:
		case last >= 0 && (*s)[last].first+index.Seq((*s)[last].count) == rec.seq:
			(*s)[last].count += rec.count
		default:
			*s = append(*s, settledRun{rec.seq, rec.count})
		}
	}
}

func (s settledRuns) has(seq index.Seq) bool {
	i, found := slices.BinarySearchFunc(s, seq, func(run settledRun, seq index.Seq) int { return cmp.Compare(run.first, seq) })
	return found || i > 0 && uint64(seq-s[i-1].first) < s[i-1].count
}
