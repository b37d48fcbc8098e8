package broker

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

// reservedPrefix starts the names that only the broker may create.
const reservedPrefix = "amq."

// ErrProtected is the refusal to delete a vhost that is protected.
var ErrProtected = errors.New("protected from deletion")

// VHost is a name space of exchanges and queues.
type VHost struct {
	broker *Broker
	name   string

	settings atomic.Pointer[policy.Settings] // replaced under mu
	deleted  atomic.Bool                     // set under mu
	sorted   sortedQueueList
	// The registry's lock guards these.
	usage       usage
	pastTraffic volume // of its closed connections

	// mu guards the maps and all bindings. Publishers hold it, for reading, once for each batch.
	mu        sync.RWMutex
	exchanges map[string]*Exchange
	queues    map[string]*Queue
	replies   map[string]*Queue // of direct reply-to
	// version changes whenever something that a session has remembered may be wrong.
	version uint64

	_        [64]byte // every loop writes the counters, and reads the rest
	counters [vhostCounters]atomic.Uint64
}

var predeclared = []catalog.Exchange{
	{Name: "", Type: "direct"},
	{Name: "amq.direct", Type: "direct"},
	{Name: "amq.fanout", Type: "fanout"},
	{Name: "amq.topic", Type: "topic"},
	{Name: "amq.headers", Type: "headers"},
	{Name: "amq.match", Type: "headers"},
	{Name: "amq.rabbitmq.trace", Type: "topic", Internal: true},
	{Name: "amq.rabbitmq.log", Type: "topic", Internal: true},
}

func (b *Broker) newVHost(name string) *VHost {
	v := &VHost{
		broker: b, name: name,
		exchanges: map[string]*Exchange{}, queues: map[string]*Queue{}, replies: map[string]*Queue{},
	}
	v.settings.Store(b.newSettings(catalog.VHost{}, nil))
	for _, def := range predeclared {
		def.VHost, def.Durable = name, true
		if err := v.addExchange(def); err != nil {
			panic(err)
		}
	}
	return v
}

func (v *VHost) queueName(name string) amqperr.Resource    { return amqperr.Queue(v.name, name) }
func (v *VHost) exchangeName(name string) amqperr.Resource { return amqperr.Exchange(v.name, name) }
