package remote

import "testing"

func TestTheLatestDiscardedQueuesAreRememberedInBoundedMemory(t *testing.T) {
	const total = 5*discardedLimit + 1
	var d discarded
	for id := range uint64(total) {
		d.add(id)
	}
	for id := uint64(total - discardedLimit); id < total; id++ {
		if !d.has(id) {
			t.Fatalf("%d of %d is forgotten", id, total)
		}
	}
	if d.has(total-2*discardedLimit-1) || d.has(total) {
		t.Error("an old id is remembered, or one that was never added")
	}
}
