package broker

import (
	"strconv"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
)

// declareDelaying makes a delayed exchange, and binds each queue by its name and by "all".
func (r *rig) declareDelaying(queues ...string) {
	arguments := frame.AppendField(nil, "x-delayed-type", frame.String("direct"))
	r.must(r.client.DeclareExchange(catalog.Exchange{Name: "later", Type: delayedType, Durable: true, Arguments: arguments}))
	for _, queue := range queues {
		r.must(r.client.Bind(catalog.Binding{Source: "later", Destination: queue, Key: queue}))
		r.must(r.client.Bind(catalog.Binding{Source: "later", Destination: queue, Key: "all"}))
	}
	r.must(r.broker.SyncDefinitions())
}

func delayed(key, body string, headers ...string) *message.Publishing {
	p := letterFor(key, body, append(headers, "x-delay", "100")...)
	p.Exchange = []byte("later")
	return p
}

func (r *rig) expectQueued(want string) {
	r.Helper()
	if got := r.getAll(); got != want {
		r.Fatalf("the queue has %q, want %q", got, want)
	}
}

func TestADelayedMessageWaitsForRoom(t *testing.T) {
	r := newRig(t, refusingAbove("x-max-length", 1))
	r.declare("roomy", nil)
	r.declareDelaying("q", "roomy")
	r.publish(delayed("all", "a"), delayed("all", "b"), delayed("all", "c"))
	r.advance(200)
	r.must(r.broker.Sync())
	written := r.broker.store.Appended()
	r.advance(2 * queue.RetryAfter)
	r.advance(2 * queue.RetryAfter)
	if grown := r.broker.store.Appended() - written; grown > 100 {
		t.Errorf("retries into a full queue wrote %d bytes", grown)
	}
	r.expectQueued("a ")
	r.advance(2 * queue.RetryAfter)
	r.expectQueued("b ")
	r.consume(Subscription{Queue: "roomy", AutoAck: true}).expect("a", "b", "c")
	r.restart(false)
	r.advance(2 * queue.RetryAfter)
	r.expectQueued("c ")
}

func TestADelayedMessageDoesNotWaitInVain(t *testing.T) {
	deadLettering := refusingAbove("x-max-length", 1).With("x-overflow", frame.String(policy.RejectPublishDLX)).
		With("x-dead-letter-exchange", frame.String("")).With("x-dead-letter-routing-key", frame.String("dead"))
	for name, tc := range map[string]struct {
		arguments frame.Table
		dead      int
	}{
		"a duplicate":   {refusingAbove("x-max-length", 5).With("x-message-deduplication", frame.Bool(true)), 0},
		"dead-lettered": {deadLettering, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tc.arguments)
			r.declare("dead", nil)
			r.declareDelaying("q")
			r.publish(delayed("q", "a", "x-deduplication-header", "k"), delayed("q", "b", "x-deduplication-header", "k"))
			r.advance(200)
			r.advance(2 * queue.RetryAfter)
			r.expectQueued("a ")
			if r.broker.VHost("/").findExchange("later").delayQueue.local.messages.Len() > 0 || r.readyIn("dead") != tc.dead {
				t.Errorf("the exchange still has the message, or there are %d dead letters", r.readyIn("dead"))
			}
		})
	}
}

func TestADelayedMessageThatCannotFitHoldsUpNoOther(t *testing.T) {
	r := newRig(t, refusingAbove("x-max-length-bytes", 1))
	r.declareDelaying("q")
	r.publish(delayed("q", strings.Repeat("x", queue.FullBatch)), delayed("q", "a"), delayed("q", "b"))
	r.advance(200)
	r.expectQueued("a ")
	r.advance(2 * queue.RetryAfter)
	r.expectQueued("b ")
}

func TestAFullQueueHoldsUpNoOtherDelayedMessage(t *testing.T) {
	r := newRig(t, nil)
	r.declare("full", refusingAbove("x-max-length", 1))
	r.declareDelaying("q", "full")
	backlog := make([]*message.Publishing, queue.MaxDeadLetters+1)
	for i := range backlog {
		backlog[i] = delayed("full", strconv.Itoa(i))
	}
	r.publish(backlog...)
	r.advance(200)
	r.publish(delayed("q", "a"))
	r.advance(200)
	r.expectQueued("a ")
}

func TestAnExpiredMessageThatWaitsForRoomCostsNoLiveOne(t *testing.T) {
	r := newRig(t, numberArguments(map[string]int64{"x-max-length": 1}))
	r.declare(message.DeadLetterQueue, refusingAbove("x-max-length", 1))
	expiring := letter("expired")
	expiring.Format, expiring.Annotations = 1, frame.AppendField(nil, message.AnnotationExpiration, frame.Long(r.now+100))
	expiring.Decoded.Present |= frame.HasExpiration
	expiring.Decoded.Expiration = []byte("100")
	r.publish(letterFor(message.DeadLetterQueue, "filler"), expiring)
	r.advance(200)
	r.publish(letter("live"))
	r.expectQueued("live ")
	r.consume(Subscription{Queue: message.DeadLetterQueue, AutoAck: true}).expect("filler")
	r.advance(2 * queue.RetryAfter)
	r.takers[0].expect("expired")
}
