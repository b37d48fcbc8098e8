package index

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// peekLoaded is Peek, with the loads that a store would do.
func peekLoaded(t *testing.T, q *Queue, k *Cursor) (item Item, found bool) {
	t.Helper()
	for {
		if outcome := q.Peek(k, 0, &item); outcome != Cold {
			return item, outcome == Taken
		}
		span, ok := q.WantedBy(k)
		entries := make([]Entry, span.Count)
		if !ok || q.Storage.Load(&span, entries) != nil {
			t.Fatal("a cold cursor cannot load")
		}
		q.Install(&span, entries)
	}
}

func TestCursorsAgreeWithModel(t *testing.T) {
	type tracked struct {
		seq    Seq
		taken  bool
		passed [2]bool
	}
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 0))
		q, log := newQueue(nil)
		cursors := [2]*Cursor{q.NewCursor(), q.NewCursor()}
		var all []*tracked // in the order of Take
		for step := range 3000 {
			switch who, action := rng.IntN(2), rng.IntN(20); {
			case action < 6 || len(all) == 0:
				seq := q.Append(LaneOf(uint8(rng.IntN(2)), rng.IntN(2) == 0), uint32(1+step/200), Entry{Offset: 1, Size: 1}, 0)
				q.Log(log.write)
				all = append(all, &tracked{seq: seq})
				slices.SortStableFunc(all, func(a, b *tracked) int { return int(b.seq.Lane().Priority()) - int(a.seq.Lane().Priority()) })
			case action < 14:
				item, found := peekLoaded(t, q, cursors[who])
				i := slices.IndexFunc(all, func(m *tracked) bool { return !m.taken && !m.passed[who] })
				if found != (i >= 0) || found && item.Seq != all[i].seq {
					t.Fatalf("seed %d, step %d: saw %x (%v), want place %d", seed, step, item.Seq, found, i)
				}
				if found && action < 10 {
					q.Skip(cursors[who], item.Seq)
					all[i].passed[who] = true
				} else if found {
					q.Claim(item.Seq, item.Size)
					all[i].taken = true
				}
			case action < 19:
				if i := rng.IntN(len(all)); all[i].taken && who == 0 {
					q.Requeue(all[i].seq, 1)
					*all[i] = tracked{seq: all[i].seq}
				} else if all[i].taken {
					q.Settle(all[i].seq, 1)
					all = slices.Delete(all, i, i+1)
				}
			default:
				q.Evict()
			}
		}
		for _, m := range all {
			q.Settle(m.seq, 1)
		}
		if left := len(cursors[0].passed) + len(cursors[1].passed); left > 0 {
			t.Errorf("seed %d: the cursors of an empty queue keep %d bitmaps", seed, left)
		}
	}
}

func TestCursorLeavesLittleOfABacklogInMemory(t *testing.T) {
	const count = 3 * maxCached
	q, log := newQueue(nil)
	fill(q, log, count, noDeadline)
	k, seen := q.NewCursor(), 0
	for item, found := peekLoaded(t, q, k); found; item, found = peekLoaded(t, q, k) {
		q.Skip(k, item.Seq)
		seen++
	}
	if seen != count || q.cached > maxCached+2*ChunkSize {
		t.Errorf("saw %d of %d, and %d entries are in memory", seen, count, q.cached)
	}
}
