// Package policy reads what clients and operators ask of queues: arguments, policies and the parameters of a vhost.
// It checks them, words its refusals as RabbitMQ does, and merges them into the Rules that package queue follows.
package policy

import (
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

// Unlimited is the value of a limit or a time that is not set.
const Unlimited = math.MaxInt64

// Rules are a queue's effective arguments. They are never changed, only replaced. Times are in milliseconds.
type Rules struct {
	// These come from arguments alone, so they hold for the queue's life.
	Type         QueueType
	MaxPriority  uint8
	JMSPriority  bool
	Deduplicate  bool
	SingleActive bool
	Selector     *selector.Selector

	TTL, Expires        int64
	MaxLength, MaxBytes int64
	Overflow            string

	DeadLetters          bool
	DeadExchange         string
	DeadKey              []byte // nil keeps the message's own keys
	AtLeastOnce          bool
	DeliveryLimit        int64
	RetryDelay, RetryMax int64
	ConsumerTimeout      int64
}

// The values of Rules.Overflow.
const (
	DropHead         = "drop-head"
	RejectPublish    = "reject-publish"
	RejectPublishDLX = "reject-publish-dlx"
)

// Plain are the rules of every queue that has no arguments, so that comparing pointers picks the fast path.
var Plain = &Rules{
	TTL: Unlimited, Expires: Unlimited, MaxLength: Unlimited, MaxBytes: Unlimited,
	Overflow: DropHead, DeliveryLimit: Unlimited, RetryMax: message.MaxTTL,
}

// Bounded reports whether the queue has a length limit.
func (r *Rules) Bounded() bool { return r.MaxLength != Unlimited || r.MaxBytes != Unlimited }

// Rejects reports whether the queue refuses messages when it is full.
func (r *Rules) Rejects() bool { return r.Bounded() && r.Overflow != DropHead }

// HasPriorities reports whether one message can overtake another.
func (r *Rules) HasPriorities() bool { return r.Type == Quorum || r.JMSPriority || r.MaxPriority > 0 }

// CountsDeliveries reports whether consumers are told how often a message has come back.
func (r *Rules) CountsDeliveries() bool { return r.Type == Quorum || r.DeliveryLimit != Unlimited }

// ConsumerRules are a consumer's arguments.
type ConsumerRules struct {
	Priority int64
	// Timeout, if not zero, replaces the queue's ConsumerTimeout.
	Timeout int64
	// Selector, if not nil, leaves the messages that it does not match for others.
	Selector *selector.Selector
}

// Parse adds what the arguments of a consumer of a queue say.
func (c *ConsumerRules) Parse(queue amqperr.Resource, kind QueueType, arguments frame.Table) error {
	for key, value := range arguments.All() {
		var why string
		switch string(key) {
		case "x-priority":
			why = integer(math.MinInt64, math.MaxInt64)(value)
			c.Priority, _ = value.Int()
		case timeoutArgument:
			why = integer(1, message.MaxTTL)(value)
			c.Timeout, _ = value.Int()
		case SelectorArgument:
			why, c.Selector = validSelector(value), selectorOf(value)
		case "x-stream-offset", "x-stream-filter", "x-stream-match-unfiltered":
			return foreignArgument(queue, string(key), kind)
		}
		if why != "" {
			return InvalidArgument(queue, string(key), why)
		}
	}
	return nil
}
