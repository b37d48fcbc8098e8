package policy

import (
	"strings"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
)

// QueueType is a value of x-queue-type. It says which rules a queue has, and not where its messages are:
// a quorum queue on a lone node is local, and a classic one under ha-mode is replicated.
type QueueType uint8

// The queue types.
const (
	Classic QueueType = iota
	Quorum
)

var queueTypes = [...]struct {
	name          string
	deliveryLimit int64 // RabbitMQ's default
	// durableOnly refuses a queue that is transient, exclusive, auto-delete or named by the broker.
	durableOnly bool
}{
	Classic: {name: "classic", deliveryLimit: Unlimited},
	Quorum:  {name: "quorum", deliveryLimit: 20, durableOnly: true},
}

func (t QueueType) String() string { return queueTypes[t].name }

// QueueTypeNames lists the values of x-queue-type.
func QueueTypeNames() []string {
	names := make([]string, len(queueTypes))
	for i := range queueTypes {
		names[i] = queueTypes[i].name
	}
	return names
}

// ParseQueueType returns Classic and false for a name that is no type's.
func ParseQueueType(name string) (QueueType, bool) {
	for i := range queueTypes {
		if queueTypes[i].name == name {
			return QueueType(i), true
		}
	}
	return Classic, false
}

// CheckDefaultQueueType refuses what cannot be the default of a node or a vhost.
func CheckDefaultQueueType(name string) error {
	if _, known := ParseQueueType(name); !known && name != "" && name != "undefined" {
		return amqperr.Preconditionf("unsupported default queue type '%s'; use %s", name, strings.Join(QueueTypeNames(), " or "))
	}
	return nil
}

// CheckProperties refuses a new queue that cannot be of the type. Named says that its client chose its name.
func (t QueueType) CheckProperties(name amqperr.Resource, def catalog.Queue, named bool) error {
	switch {
	case !queueTypes[t].durableOnly:
	case !named:
		return amqperr.Preconditionf("Cannot declare a server-named queue for type rabbit_%s_queue", t)
	case def.AutoDelete:
		return amqperr.Preconditionf("invalid property 'auto-delete' for %s", name)
	case def.Exclusive:
		return amqperr.Preconditionf("invalid property 'exclusive-owner' for %s", name)
	case !def.Durable:
		return amqperr.Preconditionf("invalid property 'non-durable' for %s", name)
	}
	return nil
}

// typeSet is the queue types that take an argument or a policy's key.
type typeSet uint16

const (
	onClassic typeSet = 1 << Classic
	onQuorum  typeSet = 1 << Quorum
	onBoth            = onClassic | onQuorum
)

func (s typeSet) has(t QueueType) bool { return s&(1<<t) != 0 }
