package broker

import (
	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/policy"
)

func virtualTopicBinding(def catalog.Queue) (binding catalog.Binding, ok bool) {
	topic, ok := message.VirtualTopicOf(def.Name)
	if !ok {
		return binding, false
	}
	argument, _ := def.Arguments.Get(policy.VirtualTopicArgument)
	if wanted, given := argument.Bool(); given && !wanted {
		return binding, false
	}
	key, ok := message.TopicBindingKey(topic)
	return catalog.Binding{Source: message.TopicExchange, Destination: def.Name, Key: key}, ok
}

// followVirtualTopic needs mu. It binds a queue to the topic in its name, as ActiveMQ does by default.
// Every node does so whenever it adds the queue, so the catalog need not hold the binding.
func (v *VHost) followVirtualTopic(q *Queue) {
	def, ok := virtualTopicBinding(q.def)
	if !ok {
		return
	}
	b, err := v.resolve(def)
	if err == nil {
		b.attach()
	}
}

// limitVirtualTopic keeps a user who may not bind to a topic from reading it by the choice of a queue's name.
func (c *Client) limitVirtualTopic(def catalog.Queue) catalog.Queue {
	if binding, ok := virtualTopicBinding(def); ok && c.authorizeBinding(binding) != nil {
		def.Arguments = def.Arguments.With(policy.VirtualTopicArgument, frame.Bool(false))
	}
	return def
}
