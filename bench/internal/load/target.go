package load

import (
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
)

// Target is a broker, or the bare copy.
type Target struct {
	Name string
	// Address is where AMQP goes: in the clear if it can. It is zero for a broker without AMQP 0-9-1.
	Address    client.Address
	Interfaces map[client.Protocol]client.Address
	// OtherNode is the AMQP address of another node of its cluster, or zero.
	OtherNode client.Address
	PIDs      []int // its processes, if known: one for each node of a cluster
	Bare      bool
	// Timeout is how long the target may stay silent when it owes something.
	Timeout time.Duration
}

// Add gives the target an interface, and reports whether it had none of that protocol.
func (t *Target) Add(address client.Address) bool {
	if _, taken := t.Interfaces[address.Protocol]; taken {
		return false
	}
	if t.Interfaces == nil {
		t.Interfaces = map[client.Protocol]client.Address{}
	}
	t.Interfaces[address.Protocol] = address
	if address.Protocol == client.AMQP || address.Protocol == client.AMQPS && !t.HasAMQP() {
		t.Address = address
	}
	return true
}

// HasAMQP reports whether the target has an Address.
func (t Target) HasAMQP() bool { return t.Address.HostPort != "" }

// Lack is the error of a load that a target cannot run. It names what the target lacks.
type Lack string

func (l Lack) Error() string { return "lacks " + string(l) }

// through returns the target as a load of that protocol, or else of AMQP, uses it.
func (t Target) through(protocol client.Protocol) (Target, error) {
	address, ok := t.Interfaces[protocol]
	switch {
	case protocol != "" && !ok:
		return t, Lack(protocol + "://")
	case protocol == client.AMQPS:
		t.Address = address
	case protocol != client.STOMP && protocol != client.WebSocket && !t.HasAMQP():
		return t, Lack(client.AMQP + "://")
	}
	return t, nil
}
