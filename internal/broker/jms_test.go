package broker

import (
	"slices"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

func TestGrantedCreditIsUsedOnce(t *testing.T) {
	r := newRig(t, nil)
	k := r.consume(Subscription{Credited: true})
	k.Grant(r.worker, k.consumer, 1)
	if starving, _ := k.Drained(r.worker, k.consumer); !starving {
		t.Error("it does not starve on an empty queue")
	}
	k.Grant(r.worker, k.consumer, -5)
	r.publish(letter("1"), letter("2"), letter("3"))
	k.expect()
	k.Grant(r.worker, k.consumer, 1)
	k.settle(k.expect("1")[0], Ack)
	k.expect()
	k.Grant(r.worker, k.consumer, 2)
	k.expect("2", "3")
}

func TestOnlyRequeueCountsADelivery(t *testing.T) {
	r := newRig(t, nil)
	r.publish(letter("m"))
	k := r.consume(Subscription{})
	d := k.expect("m")[0]
	for _, step := range []struct {
		outcome Outcome
		returns uint16
	}{{Release, 0}, {Requeue, 1}, {Release, 1}, {Requeue, 2}} {
		k.settle(d, step.outcome)
		d = k.expect("m")[0]
		if d.Returns != step.returns || d.Redelivered != (step.returns > 0) {
			t.Fatalf("after %+v it has %d returns, redelivered %v", step, d.Returns, d.Redelivered)
		}
	}
	k.settle(d, Expire)
	k.Close(r.worker)
	r.consume(Subscription{}).expect()
}

func TestDelayOutlastsARestart(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t, nil)
		late, doomed := letter("late"), letter("expires first")
		late.Delay, doomed.Delay = 5000, 5000
		doomed.Decoded.Present, doomed.Decoded.Expiration = doomed.Decoded.Present|frame.HasExpiration, []byte("100")
		r.publish(late, doomed, letter("now"))
		r.restart(crash)
		k := r.consume(Subscription{})
		r.advance(4999)
		k.expect("now")
		r.advance(100)
		k.expect("late")
	}
}

func TestJMSPriority(t *testing.T) {
	r := newRig(t, frame.AppendField(nil, JMSPriorityArgument, frame.Bool(true)))
	r.declare("q", nil)
	ranked := func(body string, priority uint8) *message.Publishing {
		p := letter(body)
		p.Decoded.Present, p.Decoded.Priority = p.Decoded.Present|frame.HasPriority, priority
		return p
	}
	r.publish(ranked("0", 0), letter("none"), ranked("4", 4), ranked("9", 9), ranked("200", 200), ranked("5", 5))
	r.consume(Subscription{}).expect("9", "200", "5", "none", "4", "0")
}

func TestBrowserSeesASnapshotAndTakesNothing(t *testing.T) {
	r := newRig(t, nil)
	scheduled := letter("scheduled")
	scheduled.Delay = 5000
	r.publish(letter("held"), letter("acked"), scheduled)
	r.publish(append(slices.Repeat([]*message.Publishing{letter("hay", "skip", "yes")}, 2*queue.SearchEffort), letter("last"))...)
	r.restart(false)
	k := r.consume(Subscription{Credited: true})
	k.Grant(r.worker, k.consumer, 2)
	got := k.expect("held", "acked")
	browser, err := k.OpenBrowser("q", r.parse("skip IS NULL"))
	r.must(err)
	k.settle(got[1], Ack)
	r.publish(letter("later"))
	var seen []string
	for done := false; !done; {
		var wait func()
		done, wait, err = browser.Next(r.worker, func(d *Delivery) bool {
			seen = append(seen, string(d.Body))
			return false
		})
		r.must(err)
		if wait != nil {
			wait()
		}
	}
	r.background.Wait()
	if live := k.consumer.queue.local.messages.Len(); !slices.Equal(seen, []string{"held", "last"}) || live != 2*queue.SearchEffort+4 {
		t.Errorf("saw %q, and left %d", seen, live)
	}
}

func TestPoisonMovesAMessageOrLeavesIt(t *testing.T) {
	r := newRig(t, nil)
	r.declare(message.DeadLetterQueue, frame.AppendField(frame.AppendField(nil, "x-max-length", frame.Long(0)), "x-overflow", frame.String(policy.RejectPublish)))
	r.publish(letter("m"))
	k := r.consume(Subscription{})
	divert := func() error {
		job, err := k.Poison(k.expect("m")[0].Tag, "poison")
		r.must(err)
		return job()
	}
	if divert() == nil {
		t.Error("a full queue took it")
	}
	_, err := r.client.DeleteQueue(message.DeadLetterQueue, false, false)
	r.must(err)
	r.must(divert())
	r.must(r.broker.Sync())
	r.restart(true)
	r.consume(Subscription{}).expect()
	r.consume(Subscription{Queue: message.DeadLetterQueue, Selector: r.parse("dlqDeliveryFailureCause = 'poison'")}).expect("m")
}

func TestTransactionTakesAnotherSessionsAck(t *testing.T) {
	r := newRig(t, nil)
	r.publish(letter("in"))
	k := r.consume(Subscription{Credited: true})
	k.Grant(r.worker, k.consumer, 1)
	tag := k.expect("in")[0].Tag
	s, out := r.client.NewSession(new(taker)), letter("out")
	s.BeginTransactions()
	out.Properties = out.Decoded.Append(nil)
	_, err := s.Publish(r.worker, out)
	r.must(err)
	commit, err := s.EndTransaction()
	r.must(err)
	var acks Acks
	r.must(acks.Add(commit.AllOrNothing(), k.Session, tag))
	if acks.Add(commit, k.Session, tag) == nil {
		t.Error("a delivery was acknowledged twice")
	}
	r.must(r.broker.AwaitSync(commit.Apply().At))
	r.restart(true)
	r.consume(Subscription{}).expect("out")
}
