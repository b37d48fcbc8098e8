package broker

import "testing"

func TestATentativeMarkVouchesOnlyForWhatIsKnownToBeStored(t *testing.T) {
	var all tentativeMarks
	send := func(sequence int64) *Future {
		ticket := new(Broker).newTicket(1)
		all.follow([]mark{{producer: "p", sequence: sequence}}, &Receipt{Future: ticket})
		return ticket
	}
	expect := func(when string, want int64) {
		t.Helper()
		if got := all.begin("p"); got != want {
			t.Fatalf("%s: the mark is %d, not %d", when, got, want)
		}
	}
	expect("at first", 0)
	first, second := send(1), send(2)
	second.resolve(nil, nil)
	expect("while an earlier message is on its way", 0)
	first.resolve(nil, nil)
	expect("once both are stored", 2)
	all.follow([]mark{{producer: "p", sequence: 3}}, &Receipt{})
	expect("after a message that stays on this node", 3)
	send(4).resolve([]Refusal{{Cause: errNoRoute}}, nil)
	send(5).resolve(nil, nil)
	expect("after a failure", 3)
	all.forget("p")
	expect("after the producer's end", 0)
}
