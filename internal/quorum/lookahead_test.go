package quorum

import (
	"slices"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
)

func TestAFollowerSkipsWhatIsSettledButForTheEndOfEachLane(t *testing.T) {
	low, high := index.LaneOf(0, true).First(), index.LaneOf(9, true).First()
	var enqueues, settles entry
	for _, seq := range []index.Seq{low, high, low + 1, high + 1, low + 2, low + 3, low + 4} {
		enqueues.enqueue(seq, 0, 0, false, new(message.Message).AppendTo(nil))
	}
	settles.settle(low+3, 2)
	settles.settle(high, 2)
	settles.settle(low, 2)

	var m machine
	m.LookAhead([][]byte{enqueues.end(), settles.end()})
	records, err := parseEntry(nil, enqueues.data)
	m.ahead.skip(records)
	var stored []index.Seq
	for _, rec := range records {
		if rec.kind == recordEnqueue {
			stored = append(stored, rec.seq)
		}
	}
	if want := []index.Seq{high + 1, low + 2, low + 4}; err != nil || !slices.Equal(stored, want) {
		t.Errorf("it stores %v, not %v: %v", stored, want, err)
	}
}
