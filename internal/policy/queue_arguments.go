package policy

import (
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// The arguments that are named outside their table.
const (
	TypeArgument = "x-queue-type"
	// SelectorArgument makes a consumer skip the messages that do not match, and a queue never get them.
	SelectorArgument = "x-selector"
	// JMSPriorityArgument gives a queue JMS's ten priorities. Unlike x-max-priority, a redeclare may leave it out.
	JMSPriorityArgument = "x-jms-priority"
	// VirtualTopicArgument, if false, keeps a queue's name from binding it.
	VirtualTopicArgument = "x-virtual-topic"

	timeoutArgument = "x-consumer-timeout"
)

// lenient marks the arguments that are not compared on a redeclare of a classic queue. RabbitMQ
// does not know them there, so programs that ran on it may well disagree about them.
const lenient typeSet = 1 << 15

type queueArgument struct {
	key   string
	on    typeSet
	check check
	apply func(*Rules, frame.Value)
}

func setInt(field func(*Rules) *int64) func(*Rules, frame.Value) {
	return func(r *Rules, v frame.Value) { *field(r), _ = v.Int() }
}

// queueArguments is in the order in which RabbitMQ checks. Those without apply have no effect here.
var queueArguments = []queueArgument{
	{"x-expires", onBoth, integer(1, message.MaxTTL), setInt(func(r *Rules) *int64 { return &r.Expires })},
	{"x-message-ttl", onBoth, integer(0, message.MaxTTL), setInt(func(r *Rules) *int64 { return &r.TTL })},
	{"x-dead-letter-exchange", onBoth, ofKind('S'), func(r *Rules, v frame.Value) { r.DeadLetters, r.DeadExchange = true, string(v.Data) }},
	{"x-dead-letter-routing-key", onBoth, shortText, func(r *Rules, v frame.Value) { r.DeadKey = append([]byte{}, v.Data...) }},
	{"x-dead-letter-strategy", onQuorum, oneOf(atom("invalid_dlx_strategy"), "at-most-once", "at-least-once"),
		func(r *Rules, v frame.Value) { r.AtLeastOnce = string(v.Data) == "at-least-once" }},
	{"x-max-length", onBoth, integer(0, Unlimited), setInt(func(r *Rules) *int64 { return &r.MaxLength })},
	{"x-max-length-bytes", onBoth, integer(0, Unlimited), setInt(func(r *Rules) *int64 { return &r.MaxBytes })},
	{"x-max-in-memory-length", onQuorum, integer(0, Unlimited), nil},
	{"x-max-in-memory-bytes", onQuorum, integer(0, Unlimited), nil},
	{"x-max-priority", onClassic, integer(0, math.MaxUint8), func(r *Rules, v frame.Value) {
		n, _ := v.Int()
		r.MaxPriority = uint8(max(n, 1))
	}},
	{"x-overflow", onBoth, oneOf(atom("invalid_overflow"), DropHead, RejectPublish, RejectPublishDLX),
		func(r *Rules, v frame.Value) { r.Overflow = string(v.Data) }},
	{"x-queue-mode", onClassic, oneOf(unsupported("mode"), "default", "lazy"), nil},
	{"x-queue-version", onClassic, queueVersion, nil},
	{"x-single-active-consumer", onBoth, ofKind('t'), func(r *Rules, v frame.Value) { r.SingleActive, _ = v.Bool() }},
	{TypeArgument, onBoth, anything, nil},
	{"x-quorum-initial-group-size", onQuorum, integer(1, Unlimited), nil},
	{"x-queue-master-locator", onClassic, anything, nil},
	{"x-queue-leader-locator", onBoth, oneOf(atom("invalid_queue_locator_arg"), "client-local", "balanced", "random", "least-leaders"), nil},
	{"x-delivery-limit", onBoth | lenient, integer(math.MinInt64, Unlimited), func(r *Rules, v frame.Value) {
		r.DeliveryLimit, _ = v.Int()
		if r.DeliveryLimit < 0 {
			r.DeliveryLimit = Unlimited
		}
	}},
	{"x-retry-delay", onBoth | lenient, integer(0, message.MaxTTL), setInt(func(r *Rules) *int64 { return &r.RetryDelay })},
	{"x-retry-max-delay", onBoth | lenient, integer(0, message.MaxTTL), setInt(func(r *Rules) *int64 { return &r.RetryMax })},
	{timeoutArgument, onBoth | lenient, integer(1, message.MaxTTL), setInt(func(r *Rules) *int64 { return &r.ConsumerTimeout })},
	{"x-message-deduplication", onBoth | lenient, ofKind('t'), func(r *Rules, v frame.Value) { r.Deduplicate, _ = v.Bool() }},
	{SelectorArgument, onBoth | lenient, wellFormedSelector, func(r *Rules, v frame.Value) { r.Selector = selectorOf(v) }},
	{JMSPriorityArgument, onBoth | lenient, ofKind('t'), func(r *Rules, v frame.Value) { r.JMSPriority, _ = v.Bool() }},
	{VirtualTopicArgument, onBoth | lenient, anything, nil}, // read when the queue is added
	{"x-max-age", 0, anything, nil},
	{"x-stream-max-segment-size-bytes", 0, anything, nil},
	{"x-initial-cluster-size", 0, anything, nil},
}

// ParseRules reads a queue's arguments. It takes the queue's name, for errors.
func ParseRules(name amqperr.Resource, arguments frame.Table) (*Rules, error) {
	if len(arguments) == 0 {
		return Plain, nil
	}
	r := *Plain
	if err := r.setType(name, arguments); err != nil {
		return nil, err
	}
	var foreign error
	for _, a := range queueArguments {
		v, ok := arguments.Get(a.key)
		if !ok {
			continue
		}
		if why := a.check(v); why != "" && a.key == "x-dead-letter-exchange" {
			return nil, InvalidType(name, a.key, v)
		} else if why != "" {
			return nil, InvalidArgument(name, a.key, why)
		}
		if !a.on.has(r.Type) && foreign == nil {
			foreign = foreignArgument(name, a.key, r.Type)
		}
		if a.apply != nil {
			a.apply(&r, v)
		}
	}
	if r.DeadKey != nil && !r.DeadLetters {
		return nil, InvalidArgument(name, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	if r.Type == Quorum && r.Overflow == RejectPublishDLX {
		r.Overflow = DropHead
	}
	r.AtLeastOnce = r.AtLeastOnce && r.Overflow == RejectPublish
	return &r, foreign
}

// CheckNewQueue is ParseRules, and also refuses what is put up with only in a queue that exists.
func CheckNewQueue(name amqperr.Resource, arguments frame.Table) (*Rules, error) {
	r, err := ParseRules(name, arguments)
	if err != nil {
		return nil, err
	}
	v, ok := arguments.Get(SelectorArgument)
	if why := validSelector(v); ok && why != "" {
		return nil, InvalidArgument(name, SelectorArgument, why)
	}
	return r, nil
}

func (r *Rules) setType(name amqperr.Resource, arguments frame.Table) error {
	v, ok := arguments.Get(TypeArgument)
	if !ok {
		return nil
	}
	if why := oneOf(unsupported("type"), append(QueueTypeNames(), "stream", "undefined")...)(v); why != "" {
		return InvalidArgument(name, TypeArgument, why)
	}
	if string(v.Data) == "stream" {
		return InvalidArgument(name, TypeArgument, "streams are not supported by this broker; use a classic or quorum queue")
	}
	r.Type, _ = ParseQueueType(string(v.Data))
	r.DeliveryLimit = queueTypes[r.Type].deliveryLimit
	return nil
}

func declaredType(arguments frame.Table) string {
	if v, ok := arguments.Get(TypeArgument); ok && string(v.Data) != "undefined" {
		return message.ValueText(v)
	}
	return Classic.String()
}

// CompareQueueArguments refuses a redeclare whose arguments differ from those of the queue.
func CompareQueueArguments(name amqperr.Resource, kind QueueType, received, current frame.Table) error {
	if len(received) == 0 && len(current) == 0 {
		return nil
	}
	for _, a := range queueArguments {
		var err error
		switch {
		case a.key == TypeArgument && declaredType(received) != kind.String():
			err = name.Inequivalent(a.key, declaredType(received), kind)
		case a.key == TypeArgument, !a.on.has(kind):
		case a.on&lenient == 0, kind == Quorum && a.key == "x-delivery-limit":
			err = CompareArgument(name, a.key, received, current)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
