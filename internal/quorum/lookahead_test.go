package quorum

import (
	"slices"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

func enqueuing(seqs ...index.Seq) []byte {
	var e entry
	for _, seq := range seqs {
		e.enqueue(seq, 0, 0, false, new(message.Message).AppendTo(nil))
	}
	return e.end()
}

func settling(runs ...settledRun) []byte {
	var e entry
	for _, run := range runs {
		e.settle(run.first, run.count)
	}
	return e.end()
}

func expectStored(t *testing.T, m *machine, data []byte, want ...index.Seq) {
	t.Helper()
	records, err := parseEntry(nil, data, m.ahead.needs)
	var stored []index.Seq
	for _, rec := range records {
		stored = append(stored, rec.seq)
	}
	if err != nil || !slices.Equal(stored, want) {
		t.Errorf("it stores %v, not %v: %v", stored, want, err)
	}
}

func TestAFollowerSkipsWhatIsSettledButForTheEndOfEachLane(t *testing.T) {
	low, high := index.LaneOf(0, true).First(), index.LaneOf(9, true).First()
	enqueues := enqueuing(low, high, low+1, high+1, low+2, low+3, low+4)
	var m machine
	m.LookAhead([][]byte{enqueues, settling(settledRun{low + 3, 2}, settledRun{high, 2}, settledRun{low, 2})})
	expectStored(t, &m, enqueues, high+1, low+2, low+4)
}

func TestAFollowerLeavesTheEndOfALaneToALaterEntry(t *testing.T) {
	seq := index.LaneOf(0, true).First()
	earlier, later := enqueuing(seq, seq+1, seq+2), enqueuing(seq+3)
	var m machine
	m.LookAhead([][]byte{earlier, settling(settledRun{seq, 1})})
	m.LookAhead([][]byte{settling(settledRun{seq + 2, 1}), later, settling(settledRun{seq + 3, 1})})
	expectStored(t, &m, earlier, seq+1)
	expectStored(t, &m, later, seq+3)
}
