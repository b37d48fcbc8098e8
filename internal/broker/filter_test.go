package broker

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/message"
)

func TestSelectorSeesJMSFields(t *testing.T) {
	r := newRig(t, nil)
	p := letter("m", message.GroupHeader, "g")
	p.Format, p.Annotations = 1, frame.AppendField(frame.AppendField(nil, message.AnnotationTime, frame.Long(1500)), "JMSExpiration", frame.Long(7))
	p.Decoded.Present, p.Decoded.CorrelationID = p.Decoded.Present|frame.HasCorrelationID, []byte("c")
	r.publish(letter("other"), p)
	got := r.consume(Subscription{Selector: r.parse("JMSTimestamp = 1500 AND JMSExpiration = 7 AND JMSPriority = 4 AND " +
		"JMSCorrelationID = 'c' AND JMSType IS NULL AND JMSDeliveryMode = 'PERSISTENT' AND JMSXGroupID = 'g'")}).expect("m")
	if !slices.Equal(got[0].Annotations, p.Annotations) {
		t.Errorf("the annotations are %q", got[0].Annotations)
	}
}

func TestGroupsSurviveARestart(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t, nil)
		r.publish(letter("a1", message.GroupHeader, "a"), letter("a2", message.GroupHeader, "a"), letter("b1", message.GroupHeader, "b"))
		r.restart(crash)
		first, second := r.consume(Subscription{Credited: true}), r.consume(Subscription{Credited: true})
		first.Grant(r.worker, first.consumer, 1)
		first.expect("a1")
		second.Grant(r.worker, second.consumer, 5)
		second.expect("b1")
	}
}

func TestEndedGroupMovesOnceItIsSettled(t *testing.T) {
	r := newRig(t, nil)
	first, second := r.consume(Subscription{Credited: true}), r.consume(Subscription{Credited: true})
	first.Grant(r.worker, first.consumer, 2)
	r.publish(letter("1", message.GroupHeader, "a"), letter("2", message.GroupHeader, "a", message.GroupEndHeader, "true"))
	got := first.expect("1", "2")
	first.settle(got[0], Ack)
	first.settle(got[1], Ack)
	second.Grant(r.worker, second.consumer, 1)
	r.publish(letter("3", message.GroupHeader, "a"))
	got = append(got, second.expect("3")...)
	if !got[0].FirstOfGroup || got[1].FirstOfGroup || !got[2].FirstOfGroup {
		t.Errorf("first of group: %v, %v, %v", got[0].FirstOfGroup, got[1].FirstOfGroup, got[2].FirstOfGroup)
	}
}

func TestOldestPreferredConsumerGetsEverything(t *testing.T) {
	r := newRig(t, nil)
	plain, first, second := r.consume(Subscription{}), r.consume(Subscription{Preferred: true}), r.consume(Subscription{Preferred: true})
	r.publish(letter("1"), letter("2"))
	first.expect("1", "2")
	first.Close(r.worker)
	second.expect("1", "2")
	second.Close(r.worker)
	plain.expect("1", "2")
}

// Consumers come and go, and settle in any way, while groups of messages keep arriving.
func TestGroupIsNeverSharedOrReordered(t *testing.T) {
	for seed := range uint64(5) {
		r, rng := newRig(t, nil), rand.New(rand.NewPCG(seed, 0))
		held := map[*taker][]Delivery{}
		var sent, acked [8]int
		collect := func() {
			for _, k := range r.takers {
				held[k] = append(held[k], k.drain()...)
			}
			holders := map[byte]*taker{}
			for k, deliveries := range held {
				for _, d := range deliveries {
					if other := holders[d.Body[0]]; other != nil && other != k {
						t.Fatalf("seed %d: two consumers hold group %d", seed, d.Body[0])
					}
					holders[d.Body[0]] = k
				}
			}
		}
		ackOldest := func(k *taker) {
			d := held[k][0]
			if want := strconv.Itoa(acked[d.Body[0]]); string(d.Body[1:]) != want {
				t.Fatalf("seed %d: group %d has come to %s, want %s", seed, d.Body[0], d.Body[1:], want)
			}
			acked[d.Body[0]]++
			held[k] = held[k][1:]
			k.settle(d, Ack)
		}
		for range 1500 {
			if len(r.takers) < 4 {
				r.consume(Subscription{Credited: true})
			}
			switch i, action := rng.IntN(len(r.takers)), rng.IntN(20); {
			case action < 6:
				g := rng.IntN(len(sent))
				r.publish(letter(string(rune(g))+strconv.Itoa(sent[g]), message.GroupHeader, strconv.Itoa(g), message.GroupEndHeader, strconv.FormatBool(action == 0)))
				sent[g]++
			case action < 11:
				r.takers[i].Grant(r.worker, r.takers[i].consumer, 1+rng.IntN(2))
			case action == 11:
				r.takers[i].Cancel(r.worker, r.takers[i].consumer.Tag)
			case action < 14:
				r.takers[i].Close(r.worker)
				delete(held, r.takers[i])
				r.takers = slices.Delete(r.takers, i, i+1)
			case len(held[r.takers[i]]) > 0:
				ackOldest(r.takers[i])
			}
			collect()
		}
		for _, k := range r.takers {
			k.Close(r.worker)
		}
		r.takers, held = nil, map[*taker][]Delivery{}
		last := r.consume(Subscription{})
		for collect(); len(held[last]) > 0; {
			ackOldest(last)
		}
		if acked != sent {
			t.Errorf("seed %d: sent %v, and got %v", seed, sent, acked)
		}
	}
}
