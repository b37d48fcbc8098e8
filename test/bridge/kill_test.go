package bridge

import (
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// flow publishes numbered messages, and knows which have been confirmed and have not come out.
type flow struct {
	exchange, key string
	next          int
	confirmed     []string
	arrived       map[string]bool
}

// publish sends batches until stop is closed or the broker is gone, and at least one.
func (f *flow) publish(ch *target.Chan, size int, stop <-chan struct{}) {
	for ch.Confirm(false) == nil {
		confirms := map[string]*amqp.DeferredConfirmation{}
		for range size {
			f.next++
			body := strconv.Itoa(f.next)
			if c, err := ch.PublishWithDeferredConfirm(f.exchange, f.key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}); err == nil {
				confirms[body] = c
			}
		}
		for body, c := range confirms {
			if c.Wait() {
				f.confirmed = append(f.confirmed, body)
			}
		}
		select {
		case <-stop:
			return
		default:
		}
	}
}

func (f *flow) publishOnce(ch *target.Chan, size int) {
	stop := make(chan struct{})
	close(stop)
	f.publish(ch, size, stop)
}

func subscribe(t *testing.T, ch *target.Chan) <-chan amqp.Delivery {
	target.Must(t, ch.Qos(200, 0, false))
	return ch.Subscribe("q", false, nil)
}

func (f *flow) note(t *testing.T, m amqp.Delivery) {
	t.Helper()
	f.arrived[string(m.Body)] = true
	target.Must(t, m.Ack(false))
}

func (f *flow) expectAll(t *testing.T, at *site) {
	t.Helper()
	deliveries := subscribe(t, at.open())
	for _, body := range f.confirmed {
		for !f.arrived[body] {
			f.note(t, target.Receive(t, deliveries))
		}
	}
	t.Logf("all %d confirmed messages arrived", len(f.confirmed))
}

// survive kills a broker while messages flow from one site to the queue q of another. If the target is a Leveret,
// it does so again while an alarm holds messages between the two, where an early acknowledgement would lose them.
func survive(t *testing.T, from, to, victim *site, exchange, key string) {
	f := &flow{exchange: exchange, key: key, arrived: map[string]bool{}}
	f.killMidway(t, from, to, victim, func(<-chan amqp.Delivery) {})
	if to.process != nil {
		f.killMidway(t, from, to, victim, func(deliveries <-chan amqp.Delivery) { f.block(t, to, deliveries) })
		to.must("DELETE faults", nil)
	}
	f.publishOnce(from.open(), 100)
	f.expectAll(t, to)
}

func (f *flow) killMidway(t *testing.T, from, to, victim *site, first func(<-chan amqp.Delivery)) {
	publisher, consumer := from.open(), to.open()
	f.publishOnce(publisher, 1000)
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		f.publish(publisher, 20, stop)
	}()
	deliveries := subscribe(t, consumer)
	for enough := len(f.arrived) + 300; len(f.arrived) < enough; {
		f.note(t, target.Receive(t, deliveries))
	}
	first(deliveries)
	victim.kill()
	close(stop)
	<-stopped
	_ = consumer.Close() // it may have died with its broker
	victim.revive()
}

// block goes on consuming, or a federated queue would have no reason to take more.
func (f *flow) block(t *testing.T, at *site, deliveries <-chan amqp.Delivery) {
	at.must("PUT faults/hold", object{"kind": "alarm"})
	for deadline := time.Now().Add(target.Patience); !strings.Contains(at.must("GET connections?columns=state", nil), `"blocked"`); {
		if time.Now().After(deadline) {
			t.Fatal("the alarm has blocked no link")
		}
		for idle := false; !idle; {
			select {
			case m := <-deliveries:
				f.note(t, m)
			case <-time.After(5 * time.Millisecond):
				idle = true
			}
		}
	}
}

func TestNothingIsLostWhenEitherEndIsKilled(t *testing.T) {
	shovel := func(host *site, from, to string) {
		host.set("shovel", "s", object{"src-uri": from, "src-queue": "q", "dest-uri": to, "dest-queue": "q", "src-prefetch-count": 50, "reconnect-delay": 1})
		host.await(1, "shovels/$V", "state", "running")
	}
	upstream := func(other *site) object {
		return object{"uri": other.uri(), "prefetch-count": 50, "reconnect-delay": 1}
	}
	for name, run := range map[string]func(t *testing.T, host, other, victim *site){
		"pulling shovel": func(t *testing.T, host, other, victim *site) {
			shovel(host, other.uri(), host.localURI())
			survive(t, other, host, victim, "", "q")
		},
		"pushing shovel": func(t *testing.T, host, other, victim *site) {
			shovel(host, host.localURI(), other.uri())
			survive(t, host, other, victim, "", "q")
		},
		"federated exchange": func(t *testing.T, host, other, victim *site) {
			host.topic("k")
			host.federate("exchanges", "x", upstream(other))
			survive(t, other, host, victim, "x", "k")
		},
		"federated queue": func(t *testing.T, host, other, victim *site) {
			host.queue("q", object{})
			host.federate("queues", "q", upstream(other))
			survive(t, other, host, victim, "", "q")
		},
	} {
		t.Run(name+", its own broker", func(t *testing.T) {
			eachPair(t, func(t *testing.T, host, other *site) { run(t, host, other, host) })
		})
		t.Run(name+", the other", func(t *testing.T) {
			eachPair(t, func(t *testing.T, host, other *site) { run(t, host, other, other) })
		})
	}
}
