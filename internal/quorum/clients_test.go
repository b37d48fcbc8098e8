package quorum

import (
	"reflect"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/queue"
)

func TestSharesAreTakenOnceAndInOrder(t *testing.T) {
	from := queue.Origin{Node: 1, Run: 7}
	var all clients
	all.advance(&sender{queue.Ticket{From: from, Serial: 10, Floor: 10}, []refusal{{10, 3, true}}})
	all.advance(&sender{Ticket: queue.Ticket{From: from, Serial: 11, Floor: 10}})
	for name, test := range map[string]struct {
		ticket   queue.Ticket
		verdict  queue.Verdict
		refusals []refusal
	}{
		"the next":                   {queue.Ticket{From: from, Serial: 12, Floor: 10}, queue.Fresh, nil},
		"after a missing one":        {queue.Ticket{From: from, Serial: 13, Floor: 12}, queue.Untimely, nil},
		"after one that is given up": {queue.Ticket{From: from, Serial: 13, Floor: 13}, queue.Fresh, nil},
		"a repeat":                   {queue.Ticket{From: from, Serial: 11, Floor: 10}, queue.Repeated, nil},
		"a repeat with a refusal":    {queue.Ticket{From: from, Serial: 10, Floor: 10}, queue.Repeated, []refusal{{10, 3, true}}},
		"after a restart":            {queue.Ticket{From: queue.Origin{Node: 1, Run: 8}, Serial: 10, Floor: 10}, queue.Fresh, nil},
		"of another node":            {queue.Ticket{From: queue.Origin{Node: 2, Run: 7}, Serial: 11, Floor: 10}, queue.Untimely, nil},
	} {
		if verdict, refusals := all.judge(test.ticket); verdict != test.verdict || !slices.Equal(refusals, test.refusals) {
			t.Errorf("%s: the verdict is %d, with %v", name, verdict, refusals)
		}
	}
	all.advance(&sender{Ticket: queue.Ticket{From: from, Serial: 12, Floor: 11}})
	if kept := all.senders[1].refusals; len(kept) > 0 {
		t.Errorf("refusals below the floor are kept: %v", kept)
	}
}

// A replica that restarts loads what it saved, and then applies its log from some earlier point.
func TestNotesCanBeAppliedAgainOverALaterState(t *testing.T) {
	old, restarted := queue.Origin{Node: 1, Run: 7}, queue.Origin{Node: 1, Run: 8}
	var copies queue.Progress
	copies.Add(queue.Number{Value: 9, Floor: 3}, false)
	notes := []*note{
		{consuming: []queue.Origin{old, {Node: 2, Run: 9}}, standing: standing{used: true}},
		{senders: []sender{{queue.Ticket{From: old, Serial: 5, Floor: 5}, []refusal{{5, 0, false}}}}},
		{consuming: []queue.Origin{{Node: 2}}, producers: []producer{{1, false, queue.Progress{Stored: 4}}, {1, true, copies}}},
		{consuming: []queue.Origin{restarted}, senders: []sender{{queue.Ticket{From: restarted, Serial: 1, Floor: 1}, []refusal{{1, 2, true}}}}},
		{unused: true, producers: []producer{{1, false, queue.Progress{Stored: 4, Refused: 5}}}},
	}
	var want clients
	for _, n := range notes {
		want.apply(n)
	}
	var saved entry
	saved.note(want.whole())
	for from := range notes {
		records, err := parseEntry(nil, saved.end(), nil)
		if err != nil {
			t.Fatal(err)
		}
		var got clients
		for _, n := range append([]*note{records[0].note}, notes[from:]...) {
			got.apply(n)
		}
		if !reflect.DeepEqual(got.whole(), want.whole()) {
			t.Errorf("from note %d on, the result is %+v, not %+v", from, got.whole(), want.whole())
		}
	}
}

func TestEntriesOfEarlierVersionsAreReadAndLaterOnesRefused(t *testing.T) {
	for version, readable := range map[byte]bool{0: false, 1: true, entryVersion: true, entryVersion + 1: false} {
		data := appendNumbers([]byte{version}, recordSettle, uint64(index.LaneOf(0, true).First()), 3)
		if _, err := parseEntry(nil, data, nil); (err == nil) != readable {
			t.Errorf("version %d gives %v", version, err)
		}
	}
}
