package quorum

import (
	"cmp"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/consensus"
)

// settledRuns are messages that committed entries settle, in order.
type settledRuns []settledRun

type settledRun struct {
	first index.Seq
	count uint64
}

var _ consensus.Lookahead = (*machine)(nil)

// LookAhead implements consensus.Lookahead. While consumers keep up, it saves a follower from storing nearly every message a second time.
func (m *machine) LookAhead(entries [][]byte) {
	m.ahead = nil
	for _, data := range entries {
		var err error
		m.records, err = parseEntry(m.records[:0], data)
		if err == nil { // or Apply will report it
			m.ahead.note(m.records)
		}
		clear(m.records)
	}
	slices.SortFunc(m.ahead, func(a, b settledRun) int { return cmp.Compare(a.first, b.first) })
}

func (s *settledRuns) note(records []record) {
	for i := range records {
		if rec := &records[i]; rec.kind == recordSettle {
			*s = append(*s, settledRun{rec.seq, rec.count})
		}
	}
}

func (s settledRuns) has(seq index.Seq) bool {
	i, found := slices.BinarySearchFunc(s, seq, func(run settledRun, seq index.Seq) int { return cmp.Compare(run.first, seq) })
	return found || i > 0 && uint64(seq-s[i-1].first) < s[i-1].count
}

// skip marks the enqueues that need not be stored. The last of each lane is stored all the same:
// that tells where the lane ends, and without it this replica would hand out the same numbers again as leader.
func (s settledRuns) skip(records []record) {
	var followed [256]bool // by priority
	for i := len(records) - 1; i >= 0 && len(s) > 0; i-- {
		if rec := &records[i]; rec.kind == recordEnqueue {
			priority := rec.seq.Lane().Priority()
			if followed[priority] && s.has(rec.seq) {
				rec.kind = recordSkipped
			}
			followed[priority] = true
		}
	}
}
