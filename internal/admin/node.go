package admin

import (
	"slices"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/cluster"
)

// NodeName returns the name of the node that answers.
func (a *Actor) NodeName() string { return a.service.node.Status().Name }

// Node returns the node's status.
func (a *Actor) Node() (NodeStatus, error) {
	if err := a.Require(Monitoring); err != nil {
		return NodeStatus{}, err
	}
	return a.service.node.Status(), nil
}

// Totals returns the node's counts, without rates.
func (a *Actor) Totals() (broker.Totals, error) {
	if err := a.Require(Monitoring); err != nil {
		return broker.Totals{}, err
	}
	return a.broker.Totals(""), nil
}

// Listeners returns the node's listeners, for the health checks that any actor may run.
func (a *Actor) Listeners() []Listener { return a.service.node.Status().Listeners }

// Alarms returns the resources that are low on this node, such as "memory" and "disk".
func (a *Actor) Alarms() []string { return cluster.OwnAlarms(a.broker.Alarms.Raised()) }

// ExchangeTypes returns the types that can be declared now.
func (a *Actor) ExchangeTypes() []string {
	types := []string{"direct", "fanout", "headers", "topic"}
	for name, feature := range map[string]broker.Feature{
		"x-consistent-hash":       broker.FeatureConsistentHash,
		"x-delayed-message":       broker.FeatureDelayed,
		"x-message-deduplication": broker.FeatureDeduplication,
	} {
		if a.broker.FeatureEnabled(feature) {
			types = append(types, name)
		}
	}
	slices.Sort(types)
	return types
}

// CheckAliveness sends a message through a vhost, by a queue that only this check uses.
func (a *Actor) CheckAliveness(vhost string) error {
	if err := a.checkVisible(vhost); err != nil {
		return err
	}
	return a.asClient(vhost, func(c *broker.Client) error {
		const queue = "aliveness-test" // the name that permissions written for RabbitMQ allow
		a.service.aliveness.Lock()
		defer a.service.aliveness.Unlock()
		if a.broker.Queue(vhost, queue) == nil {
			if _, err := c.DeclareQueue(catalog.Queue{Name: queue, Exclusive: true}); err != nil {
				return err
			}
			defer c.DeleteQueue(queue, false, false) //nolint:errcheck // closing the client deletes it anyway, but outside the lock
		}
		if _, err := c.Publish(broker.Message{RoutingKey: queue, Body: []byte("test_message")}); err != nil {
			return err
		}
		got, err := c.Get(queue, 1, broker.Ack, -1)
		if err == nil && len(got) == 0 {
			err = amqperr.Errorf(frame.ResourceError, "the test message did not come back")
		}
		return err
	})
}
