package quorum

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// letters are the messages that a consumer's outcome has made dead letters, of which no rule would tell a new leader,
// and those that may have been sent. Those that have been settled since are swept out now and then.
type letters struct {
	bySeq map[index.Seq]queue.Letter
	kept  int // by the last sweep
}

// fewLetters are not worth a sweep.
const fewLetters = 256

func letterFields(l *queue.Letter, c *wire.Codec) {
	wire.Number(c, 1, &l.Seq)
	wire.Number(c, 2, &l.Reason)
	wire.Number(c, 3, &l.Producer)
	wire.Number(c, 4, &l.Value)
}

func (all *letters) add(messages *index.Queue, added []queue.Letter) {
	if len(added) == 0 {
		return
	}
	if all.bySeq == nil {
		all.bySeq = map[index.Seq]queue.Letter{}
	}
	for _, l := range added {
		all.bySeq[l.Seq] = l
	}
	if len(all.bySeq) > fewLetters+2*all.kept {
		all.sweep(messages)
	}
}

func (all *letters) sweep(messages *index.Queue) {
	maps.DeleteFunc(all.bySeq, func(seq index.Seq, _ queue.Letter) bool { return !messages.Holds(seq) })
	all.kept = len(all.bySeq)
}

// list returns those that are still in the queue, in the order for queue.Queue.ResumeLetters.
func (all *letters) list(messages *index.Queue) []queue.Letter {
	all.sweep(messages)
	return slices.SortedFunc(maps.Values(all.bySeq), func(a, b queue.Letter) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Value, math.MaxInt64), cmp.Or(b.Value, math.MaxInt64)), cmp.Compare(a.Seq, b.Seq))
	})
}
