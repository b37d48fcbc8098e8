package broker

import (
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/router"
)

// Feature is something built in that RabbitMQ gets from a plugin, and has that plugin's name.
type Feature string

// The features that can be turned off.
const (
	FeatureDelayed        Feature = "rabbitmq_delayed_message_exchange"
	FeatureConsistentHash Feature = "rabbitmq_consistent_hash_exchange"
	FeatureDeduplication  Feature = "rabbitmq_message_deduplication"
)

var exchangeFeatures = map[string]Feature{
	delayedType: FeatureDelayed, router.ConsistentHash.String(): FeatureConsistentHash, deduplicatingType: FeatureDeduplication,
}

// SetFeature turns a feature on or off until the broker stops. While it is off nothing new
// can use it. What already does goes on working, so that no message is stranded.
func (b *Broker) SetFeature(f Feature, on bool) {
	if on {
		b.disabled.Delete(f)
	} else {
		b.disabled.Store(f, struct{}{})
	}
}

// FeatureEnabled reports whether a feature is on.
func (b *Broker) FeatureEnabled(f Feature) bool {
	_, off := b.disabled.Load(f)
	return !off
}

func (b *Broker) checkFeatures(def catalog.Exchange) error {
	types := []string{def.Type}
	if def.Type == delayedType {
		inner, _ := delayedRoutingType(def.Arguments) // newExchange reports a bad one
		types = append(types, inner)
	}
	for _, name := range types {
		if f, optional := exchangeFeatures[name]; optional && !b.FeatureEnabled(f) {
			return amqperr.Preconditionf("unknown exchange type '%s'", name)
		}
	}
	return nil
}
