package index

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRunsEqualSingleSteps(t *testing.T) {
	const overhead = 10
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		bulk, bulkLog := newQueue(nil)
		single, singleLog := newQueue(nil)
		var held []Item
		longest := 0
		for step := range 200 {
			switch rng.IntN(4) {
			case 0:
				lane, segment := LaneOf(0, seed%3 != 0 || rng.IntN(2) == 0), uint32(1+step/50)
				places := make([]Place, rng.IntN(900))
				for i := range places {
					places[i] = Place{uint32(i), uint32(rng.IntN(1 << (2 + 3*(seed%5))))}
					single.Append(lane, segment, Entry{Offset: 16 + places[i].Offset, Size: places[i].Size}, 0)
				}
				bulk.AppendAll(lane, segment, 16, places, 0)
				bulk.Log(bulkLog.write)
				single.Log(singleLog.write)
			case 1, 2:
				most, budget := rng.IntN(700), rng.IntN(1<<20)
				items, spent := bulk.TakeRun(0, nil, most, budget, overhead)
				if n := len(items); n > most || n > 0 && spent-int(items[n-1].Size)-overhead >= budget {
					t.Fatalf("seed %d: took %d for %d, with limits of %d and %d", seed, n, spent, most, budget)
				}
				longest = max(longest, len(items))
				if next := (Item{}); bulk.Take(0, &next) == Taken {
					items = append(items, next)
				}
				for _, got := range items {
					var want Item
					single.Take(0, &want)
					if got != want {
						t.Fatalf("seed %d: took %+v, want %+v", seed, got, want)
					}
				}
				held = append(held, items...)
			case 3:
				from := rng.IntN(len(held) + 1)
				to := from + rng.IntN(len(held)-from+1)
				for _, item := range held[from:to] {
					single.Settle(item.Seq, item.Size)
				}
				for rest := held[from:to]; len(rest) > 0; {
					rest = rest[bulk.SettleRun(rest):]
				}
				held = slices.Delete(held, from, to)
			}
			if bulk.Ready() != single.Ready() || bulk.Live() != single.Live() || bulkLog.holds != singleLog.holds ||
				!bytes.Equal(bulk.AppendState(nil), single.AppendState(nil)) {
				t.Fatalf("seed %d, step %d: ready %v and live %v, want %v and %v, and the same state",
					seed, step, bulk.Ready(), bulk.Live(), single.Ready(), single.Live())
			}
		}
		if longest < 2 && seed%3 != 0 { // with both logs in use, runs are rare
			t.Errorf("seed %d: TakeRun never took a run", seed)
		}
	}
}
