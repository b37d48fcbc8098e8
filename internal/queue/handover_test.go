package queue

import (
	"testing"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/policy"
)

// A queue that is restored from the backup of a replica has that replica's numbers.
func TestRenumberingLeavesRoomForWhateverNumbersAQueueHas(t *testing.T) {
	r := newRig(t, policy.Plain, nil)
	durable, transient := index.LaneOf(0, true), index.LaneOf(0, false)
	for range 3 {
		_, numbers := r.BeginHandOver()
		r.EndHandOver(r.work)
		first := numbers.Seq(transient.First())
		if end := r.messages.Next(durable); numbers.Seq(end) != end || first <= end || durable.Seq(numbers.Free) <= first {
			t.Fatalf("for a lane that ends at %d, the numbers are %+v", end.Number(), numbers)
		}
		r.serving = true
		r.messages.SkipTo(durable.Seq(numbers.Free))
		r.publish(letter("m"))
	}
}
