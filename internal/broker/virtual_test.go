package broker

import (
	"testing"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
)

func topicLetter(topic string) *message.Publishing {
	p := letter(topic)
	p.Exchange, p.RoutingKey = []byte("amq.topic"), []byte(topic)
	return p
}

func TestAQueuesNameBindsItToAVirtualTopic(t *testing.T) {
	r := newRig(t, nil)
	r.declare("Consumer.declared.VirtualTopic.T", nil)
	r.declare("Consumer.wild.VirtualTopic.>", nil)
	r.declare("Consumer.unwilling.VirtualTopic.T", frame.AppendField(nil, "x-virtual-topic", frame.Bool(false)))
	r.declare("Consumer.other.VirtualTopic.U", nil)
	r.declare("Consumer.too.deep.VirtualTopic.T", nil)
	r.must(r.broker.Define(catalog.Queue{VHost: "/", Name: "Consumer.imported.VirtualTopic.T", Durable: true}))
	// An earlier release stored the binding, once a consumer had come.
	r.declare("Consumer.bound.VirtualTopic.T", nil)
	stored := catalog.Binding{VHost: "/", Source: "amq.topic", Destination: "Consumer.bound.VirtualTopic.T", Key: "VirtualTopic.T"}
	r.must(r.definitions.Apply(catalog.Put(stored)))
	r.must(r.broker.SyncDefinitions())

	r.publish(topicLetter("VirtualTopic.T"))
	r.restart(false)
	r.publish(topicLetter("VirtualTopic.T"))
	r.must(r.client.Unbind(stored))
	r.publish(topicLetter("VirtualTopic.T"))
	for name, want := range map[string]int{
		"declared.VirtualTopic.T": 3, "wild.VirtualTopic.>": 3, "imported.VirtualTopic.T": 3, "bound.VirtualTopic.T": 2,
		"unwilling.VirtualTopic.T": 0, "other.VirtualTopic.U": 0, "too.deep.VirtualTopic.T": 0,
	} {
		if got := r.readyIn("Consumer." + name); got != want {
			t.Errorf("Consumer.%s has %d messages, want %d", name, got, want)
		}
	}
}

func TestAQueuesNameGivesNoRightToATopic(t *testing.T) {
	const name = "Consumer.A.VirtualTopic.Secret"
	r := newRig(t, nil)
	permit := func(pattern string) {
		r.must(r.broker.Define(catalog.Permission{VHost: "/", User: "guest", Configure: pattern, Write: pattern, Read: pattern}))
	}
	permit("^Consumer")
	r.declare(name, nil)
	r.declare(name, nil)
	permit(".*")
	r.publish(topicLetter("VirtualTopic.Secret"))
	r.restart(false)
	r.publish(topicLetter("VirtualTopic.Secret"))
	if got := r.readyIn(name); got != 0 {
		t.Errorf("the queue has %d messages of a topic that its creator may not read", got)
	}
}
