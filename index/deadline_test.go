package index

import "testing"

func TestEqualDeadlinesExpireInOrderOfArrivalAcrossLogs(t *testing.T) {
	q, log := newQueue(nil)
	durable := []bool{false, true, true, false, false, true, false}
	for i, d := range durable {
		q.Append(LaneOf(0, d), 1, Entry{Offset: uint32(i + 1), Deadline: 5}, 0)
	}
	q.Log(log.write)
	items, err := q.Expire(5, nil)
	if err != nil || len(items) != len(durable) {
		t.Fatalf("%d of %d expired: %v", len(items), len(durable), err)
	}
	for i, item := range items {
		if item.Offset != uint32(i+1) {
			t.Errorf("message %d expired in place %d", item.Offset, i+1)
		}
	}
}
