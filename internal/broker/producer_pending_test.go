package broker

import (
	"testing"

	"github.com/leveretmq/leveret/internal/queue"
)

func TestAPendingSequenceVouchesOnlyForWhatIsKnownToBeStored(t *testing.T) {
	var all pendingSequences
	send := func(number int64) *Future {
		future := new(queue.Env).NewFuture(1)
		all.follow([]sequence{{producer: "p", number: number}}, &Receipt{Future: future})
		return future
	}
	expect := func(when string, want int64) {
		t.Helper()
		if got := all.begin("p"); got != want {
			t.Fatalf("%s: the number is %d, not %d", when, got, want)
		}
	}
	expect("at first", 0)
	first, second := send(1), send(2)
	second.Resolve(nil, nil)
	expect("while an earlier message is on its way", 0)
	first.Resolve(nil, nil)
	expect("once both are stored", 2)
	all.follow([]sequence{{producer: "p", number: 3}}, &Receipt{})
	expect("after a message that stays on this node", 3)
	send(4).Resolve([]Refusal{{Cause: ErrUnreachable}}, nil)
	send(5).Resolve(nil, nil)
	expect("after a failure", 3)
	all.forget("p")
	expect("after the producer's end", 0)
}
