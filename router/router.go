// Package router holds the bindings of one exchange and matches messages
// against them as RabbitMQ does. It does no I/O and takes no locks.
//
// Invariants:
//   - Route only reads its table, so any number may run at once while no Bind
//     or Unbind does.
//   - Bind and Unbind take amortised time linear in the key and the arguments,
//     however many bindings there are.
//   - A table's memory is proportional to the bindings that it has now.
package router

import (
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/frame"
)

// Kind is a type of exchange.
type Kind uint8

const (
	// Direct matches a binding whose key equals the routing key.
	Direct Kind = iota
	// Fanout matches every binding.
	Fanout
	// Topic matches dot-separated words. In a binding's key, the word * stands
	// for one word and # for any number. The empty key has no words.
	Topic
	// Headers matches a binding's arguments against the message's headers. Route
	// takes time linear in the headers plus the distinct arguments bound.
	Headers
	// ConsistentHash picks one destination for each routing key, in proportion to
	// the weight that is the binding's key. A destination bound several times has
	// the greatest of its weights. Route takes time linear in the destinations.
	//
	// The choice depends only on the key, the weights and the destinations' names,
	// so it survives a restart. A destination must therefore be a string, an int,
	// a uint32, a uint64 or a fmt.Stringer with a unique name that never changes.
	// Bind panics on any other.
	ConsistentHash
)

var kindNames = []string{
	Direct:         "direct",
	Fanout:         "fanout",
	Topic:          "topic",
	Headers:        "headers",
	ConsistentHash: "x-consistent-hash",
}

// ParseKind returns the kind that exchange.declare calls name.
func ParseKind(name string) (Kind, bool) {
	i := slices.Index(kindNames, name)
	return Kind(max(i, 0)), i >= 0
}

// String returns the name that ParseKind accepts.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

// Table is the bindings of one exchange to destinations of type D.
type Table[D comparable] interface {
	// Bind adds a binding that has passed CheckBinding and is not bound already.
	// It may borrow args, whose bytes must never change afterwards.
	Bind(dest D, key string, args frame.Table)
	// Unbind removes a binding, given the same values as its Bind.
	Unbind(dest D, key string, args frame.Table)
	// Route appends the destinations of a message to dst, in no particular order,
	// and keeps none of its arguments. It repeats a destination only if several
	// of its bindings match. It allocates only to grow dst, or for a topic key
	// longer than AMQP's 255 bytes.
	Route(dst []D, key []byte, headers frame.Table) []D
}

// New returns an empty table. It panics if kind is not one of the constants.
func New[D comparable](kind Kind) Table[D] {
	switch kind {
	case Direct:
		return new(direct[D])
	case Fanout:
		return new(fanout[D])
	case Topic:
		return new(topic[D])
	case Headers:
		return new(headers[D])
	case ConsistentHash:
		return new(consistentHash[D])
	}
	panic("router: unknown " + kind.String())
}

// CheckBinding reports why an exchange of this kind refuses a binding. The
// error's text is RabbitMQ's, without the "PRECONDITION_FAILED - " before it.
func CheckBinding(kind Kind, key string, args frame.Table) error {
	var err error
	switch kind {
	case Headers:
		_, err = parseMode(args)
	case ConsistentHash:
		_, err = parseWeight(key)
	}
	return err
}
