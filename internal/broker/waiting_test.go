package broker

import (
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
)

func scheduled(body string, delay int64) *message.Publishing {
	p := letter(body)
	p.Delay = delay
	return p
}

func (r *rig) requeueFirst(count int) {
	_, err := r.client.Get("q", count, Requeue, -1)
	r.must(err)
}

func (r *rig) moveAll(target string, want Transferred) {
	r.Helper()
	got, err := r.client.Move("q", target, Selection{})
	if err != nil || got != want {
		r.Fatalf("moved %+v, %v; want %+v", got, err, want)
	}
}

func TestDropHeadDropsTheOldestEvenIfItWaits(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-max-length": 2, "x-retry-delay": 1000}))
	r.publish(member("a1", 0), letter("b"))
	r.requeueFirst(2)
	r.publish(member("a2", 0))
	r.expectQueued("a2 ")
	r.publish(scheduled("c", 1000), scheduled("d", 1000), scheduled("e", 1000))
	r.restart(false)
	r.expectQueued("")
	r.advance(1100)
	r.expectQueued("d e ")
}

func TestMoveTakesWaitingMessagesInTheirPlace(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 5000}))
	r.declare("target", nil)
	r.publish(member("a1", 0), scheduled("later", 1000), member("a2", 0))
	r.requeueFirst(1)
	r.moveAll("target", Transferred{Moved: 3})
	k := r.consume(Subscription{Queue: "target"})
	k.expect("a1", "a2")
	r.advance(999)
	k.expect()
	r.advance(20)
	k.expect("later")
}

func TestARefusedMoveLeavesAGroupWaiting(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 1000}))
	r.declare("target", refusingAbove("x-max-length", 0))
	r.publish(member("a1", 0), member("a2", 0))
	r.requeueFirst(1)
	r.moveAll("target", Transferred{Skipped: 2})
	r.expectQueued("")
	r.advance(1100)
	r.expectQueued("a1 a2 ")
}

func TestDeletingAWaitingMessageFreesItsGroup(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 1000}))
	r.publish(member("a1", 0), member("a2", 0))
	r.requeueFirst(1)
	k := r.consume(Subscription{})
	k.expect()
	page, _, err := r.client.Browse("q", message.ID{}, 1, -1)
	r.must(err)
	if !page[0].Ready {
		t.Error("a message that no consumer holds is not shown as ready")
	}
	r.must(r.client.DeleteMessage("q", page[0].ID))
	k.expect("a2")
}

func TestAMessageDoesNotDuplicateItself(t *testing.T) {
	r := newRig(t, frame.AppendField(nil, "x-message-deduplication", frame.Bool(true)).With("x-dead-letter-exchange", frame.String("")))
	keyed := func(body string) *message.Publishing { return letterFor("q", body, "x-deduplication-header", "k") }
	r.publish(keyed("first"))
	k := r.consume(Subscription{})
	k.settle(k.expect("first")[0], Reject)
	deadLetter := k.expect("first")[0]

	k.BeginTransactions()
	r.must(k.Settle(r.worker, deadLetter.Tag, false, Ack))
	r.must(r.transact(k.Session, r.worker, keyed("second")).AllOrNothing().Apply().Err)
	r.publish(keyed("duplicate"))
	k.expect("second")
}
