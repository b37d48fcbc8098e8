package index

import (
	"errors"
	"math"
	"testing"
)

// fill appends durable messages in batches of 64, in segments of 64 Ki.
func fill(q *Queue, log *memoryLog, count int, deadline func(i int) int64) {
	for i := range count {
		q.Append(LaneOf(0, true), uint32(1+i>>16), Entry{Offset: uint32(i + 1), Size: 1, Deadline: deadline(i)}, 0)
		if i%64 == 63 || i == count-1 {
			q.Log(log.write)
		}
	}
}

func noDeadline(int) int64 { return 0 }

func TestBacklogKeepsFewEntriesAndComesBackInOrder(t *testing.T) {
	const count = 3 * maxCached
	q, log := newQueue(nil)
	fill(q, log, count, noDeadline)
	if q.cached > maxCached+ChunkSize {
		t.Fatalf("%d entries are in memory", q.cached)
	}
	var item Item
	for i := range count {
		if err := q.LoadHead(); err != nil || q.Take(0, &item) != Taken || item.Offset != uint32(i+1) {
			t.Fatalf("message %d is %+v: %v", i, item, err)
		}
		q.Settle(item.Seq, item.Size)
	}
	if q.cached != 0 || q.cold != 0 || log.holds != 0 {
		t.Errorf("an empty queue has %d entries, %d cold chunks and %d holds", q.cached, q.cold, log.holds)
	}
}

func TestMassExpiryGoesInSlices(t *testing.T) {
	const count = 3 * expireItems
	q, log := newQueue(nil)
	fill(q, log, count, func(i int) int64 { return int64(1 + i%7) })
	for left := count; left > 0; {
		items, err := q.Expire(10, nil)
		left -= len(items)
		if err != nil || len(items) == 0 || len(items) > expireItems+ChunkSize || (left > 0) != (q.NextDue() != 0) {
			t.Fatalf("%d expired, %d left, next due %d: %v", len(items), left, q.NextDue(), err)
		}
	}
}

func TestStateTakesAnyDeadlineAndRefusesACut(t *testing.T) {
	q, log := newQueue(nil)
	fill(q, log, 2*ChunkSize, func(i int) int64 { return []int64{math.MaxInt64, -1}[i/ChunkSize] })
	state := q.AppendState(nil)
	for size := range len(state) + 1 {
		restored, _ := newQueue(log.runs)
		r := Recovery{Queue: restored}
		if err := r.State(state[:size]); errors.Is(err, errBadState) != (size < len(state)) {
			t.Errorf("%d of %d bytes: %v", size, len(state), err)
		}
	}
}

// steadyQueue returns a step that appends and logs a batch, and takes and settles as many.
func steadyQueue(batch, priorities int, deadline int64) (step func()) {
	q, _ := newQueue(nil)
	var item Item
	return func() {
		for i := range batch {
			q.Append(LaneOf(uint8(i%priorities), true), 1, Entry{Offset: 1, Size: 1, Deadline: deadline}, 0)
		}
		q.Log(func(Run) uint32 { return 1 })
		for q.Ready().Count > 1 && q.Take(0, &item) == Taken {
			q.Settle(item.Seq, item.Size)
		}
	}
}

func TestMessagesCostNoAllocation(t *testing.T) {
	if allocs := testing.AllocsPerRun(2000, steadyQueue(16, 1, 99)); allocs != 0 {
		t.Errorf("%v allocations for a batch that is consumed", allocs)
	}
	q, log := newQueue(nil)
	fill(q, log, 2*maxCached, noDeadline)
	if allocs := testing.AllocsPerRun(2000, func() {
		q.Append(LaneOf(0, true), 9, Entry{Offset: 1}, 0)
		q.Log(func(Run) uint32 { return 1 })
	}); allocs != 0 {
		t.Errorf("%v allocations for a message that joins a backlog", allocs)
	}
}

func BenchmarkAppendTakeSettle(b *testing.B) {
	const batch = 64
	for _, c := range []struct {
		name string
		step func()
	}{{"plain", steadyQueue(batch, 1, 0)}, {"priorities", steadyQueue(batch, 8, 0)}, {"deadlines", steadyQueue(batch, 1, 99)}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; i < b.N; i += batch {
				c.step()
			}
		})
	}
}

func BenchmarkRestoreAMillion(b *testing.B) {
	q, log := newQueue(nil)
	fill(q, log, 1e6, noDeadline)
	state := q.AppendState(nil)
	b.ReportAllocs()
	for b.Loop() {
		r := Recovery{Queue: &Queue{Storage: log}}
		if err := r.State(state); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(state)), "state-bytes")
}
