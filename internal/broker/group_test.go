package broker

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

func numberArguments(values map[string]int64) (arguments frame.Table) {
	for name, value := range values {
		arguments = frame.AppendField(arguments, name, frame.Long(value))
	}
	return arguments
}

// member returns a message whose group is the first letter of its body.
func member(body string, priority uint8) *message.Publishing {
	p := letter(body, message.GroupHeader, body[:1])
	p.Decoded.Present |= frame.HasPriority
	p.Decoded.Priority = priority
	return p
}

func (r *rig) getAll() (bodies string) {
	got, err := r.client.Get("q", 100, Ack, -1)
	r.must(err)
	for _, m := range got {
		bodies += string(m.Body) + " "
	}
	return bodies
}

func TestPriorityOrdersGroupsAndNotTheirMessages(t *testing.T) {
	for name, arguments := range map[string]frame.Table{
		"classic": numberArguments(map[string]int64{"x-max-priority": 9}),
		"quorum":  frame.AppendField(nil, policy.TypeArgument, frame.String("quorum")),
		"JMS":     frame.AppendField(nil, JMSPriorityArgument, frame.Bool(true)),
	} {
		for _, restart := range []bool{false, true} {
			t.Run(name+" "+strconv.FormatBool(restart), func(t *testing.T) {
				r := newRig(t, arguments)
				r.publish(member("a1", 1), member("b1", 1))
				if restart {
					r.restart(true)
				}
				r.publish(member("a2", 9), member("c1", 9), member("c2", 1), member("c3", 9))
				k := r.consume(Subscription{AutoAck: true})
				k.expect("c1", "a1", "b1", "a2", "c2", "c3")

				k.Close(r.worker)
				r.publish(member("d1", 1), member("a3", 9))
				r.consume(Subscription{}).expect("a3", "d1")
			})
		}
	}
}

func TestAGroupWaitsForItsRetry(t *testing.T) {
	arguments := numberArguments(map[string]int64{"x-retry-delay": 1000})
	for name, arguments := range map[string]frame.Table{
		"shared":        arguments,
		"single active": arguments.With("x-single-active-consumer", frame.Bool(true)),
	} {
		for _, restart := range []bool{false, true} {
			t.Run(name+" "+strconv.FormatBool(restart), func(t *testing.T) {
				r := newRig(t, arguments)
				r.publish(member("a1", 0))
				k := r.consume(Subscription{})
				k.settle(k.expect("a1")[0], Requeue)
				if restart {
					r.restart(false)
					k = r.consume(Subscription{})
				}
				r.publish(member("a2", 0), member("b1", 0), letter("plain"), member("a3", 0))
				k.expect("b1", "plain")
				r.advance(999)
				k.expect()
				r.advance(20)
				k.expect("a1", "a2", "a3")
			})
		}
	}
}

func TestGetPassesAGroupThatWaitsForItsRetry(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 1000}))
	r.publish(member("a1", 0))
	_, err := r.client.Get("q", 1, Requeue, -1)
	r.must(err)
	backlog := make([]*message.Publishing, 3*queue.SearchEffort)
	for i := range backlog {
		backlog[i] = member("a"+strconv.Itoa(i+2), 0)
	}
	r.publish(append(backlog, member("b1", 0))...)
	if got := r.getAll(); got != "b1 " {
		t.Errorf("during the wait, got %q", got)
	}
	r.advance(1020)
	if got := r.getAll(); got[:9] != "a1 a2 a3 " {
		t.Errorf("after the wait, got %q", got)
	}
}

func TestAPurgeFreesAGroupThatWaitsForItsRetry(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 1000}))
	r.publish(member("b1", 0), member("a1", 0))
	k := r.consume(Subscription{})
	k.settle(k.expect("b1", "a1")[1], Requeue)
	_, _, err := r.client.PurgeQueue("q")
	r.must(err)
	r.publish(member("a2", 0))
	k.expect("a2")
}

// Workers take one message at a time and fail some, through priorities, retries and restarts.
func TestGroupsAreProcessedInOrder(t *testing.T) {
	for seed := range uint64(4) {
		r, rng := newRig(t, numberArguments(map[string]int64{"x-retry-delay": 30, "x-max-priority": 3})), rand.New(rand.NewPCG(seed, 1))
		var sent, done [6]int
		work := func(failures int) {
			for len(r.takers) < 3 {
				k := r.consume(Subscription{Credited: true})
				k.Grant(r.worker, k.consumer, 1)
			}
			for _, k := range r.takers {
				for _, d := range k.drain() {
					g := d.Body[0] - 'a'
					if want := strconv.Itoa(done[g]); string(d.Body[1:]) != want {
						t.Fatalf("seed %d: got %s, want number %s", seed, d.Body, want)
					}
					if rng.IntN(10) < failures {
						k.settle(d, Requeue)
					} else {
						done[g]++
						k.settle(d, Ack)
					}
					k.Grant(r.worker, k.consumer, 1)
				}
			}
		}
		for range 800 {
			switch action := rng.IntN(100); {
			case action < 45:
				g := rng.IntN(len(sent))
				r.publish(member(string(rune('a'+g))+strconv.Itoa(sent[g]), uint8(rng.IntN(4))))
				sent[g]++
			case action < 80:
				work(3)
			case action < 99:
				r.advance(20)
			default:
				r.restart(false)
			}
		}
		for round := 0; done != sent && round < 1000; round++ {
			r.advance(1000)
			work(0)
		}
		if done != sent {
			t.Errorf("seed %d: sent %v, and processed %v", seed, sent, done)
		}
	}
}
