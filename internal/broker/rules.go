package broker

import (
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/selector"
)

// unlimited is the value of a limit or a time that is not set.
const unlimited = math.MaxInt64

// rules are a queue's arguments, parsed. They are never changed, only replaced.
type rules struct {
	quorum      bool
	maxPriority uint8
	jmsPriority bool
	deduplicate bool
	selector    *selector.Selector

	ttl, expires        int64
	maxLength, maxBytes int64
	overflow            string
	singleActive        bool
	reserved            *reservations // nil unless a full queue refuses messages

	deadLetters          bool
	deadExchange         string
	deadKey              []byte // nil keeps the message's own keys
	atLeastOnce          bool
	deliveryLimit        int64
	retryDelay, retryMax int64
	consumerTimeout      int64
}

const (
	overflowDropHead  = "drop-head"
	overflowReject    = "reject-publish"
	overflowRejectDLX = "reject-publish-dlx"

	typeArgument = "x-queue-type"
	// quorumDeliveryLimit is RabbitMQ's default.
	quorumDeliveryLimit = 20
)

var plainRules = &rules{
	ttl: unlimited, expires: unlimited, maxLength: unlimited, maxBytes: unlimited,
	overflow: overflowDropHead, deliveryLimit: unlimited, retryMax: message.MaxTTL,
}

func (r *rules) bounded() bool { return r.maxLength != unlimited || r.maxBytes != unlimited }

// countsDeliveries says whether consumers are told how often a message has come back.
func (r *rules) countsDeliveries() bool { return r.quorum || r.deliveryLimit != unlimited }

// The queue types that take an argument.
const (
	onClassic = 1 << iota
	onQuorum
	onBoth = onClassic | onQuorum
	// lenient arguments are not compared on a redeclare of a classic queue. RabbitMQ
	// does not know them there, so programs that ran on it may well disagree about them.
	lenient = 4
)

type queueArgument struct {
	key   string
	on    int
	check check
	apply func(*rules, frame.Value)
}

func setInt(field func(*rules) *int64) func(*rules, frame.Value) {
	return func(r *rules, v frame.Value) { *field(r), _ = v.Int() }
}

// queueArguments is in the order in which RabbitMQ checks. Those without apply have no effect here.
var queueArguments = []queueArgument{
	{"x-expires", onBoth, integer(1, message.MaxTTL), setInt(func(r *rules) *int64 { return &r.expires })},
	{"x-message-ttl", onBoth, integer(0, message.MaxTTL), setInt(func(r *rules) *int64 { return &r.ttl })},
	{"x-dead-letter-exchange", onBoth, ofKind('S'), func(r *rules, v frame.Value) { r.deadLetters, r.deadExchange = true, string(v.Data) }},
	{"x-dead-letter-routing-key", onBoth, shortText, func(r *rules, v frame.Value) { r.deadKey = append([]byte{}, v.Data...) }},
	{"x-dead-letter-strategy", onQuorum, oneOf(atom("invalid_dlx_strategy"), "at-most-once", "at-least-once"),
		func(r *rules, v frame.Value) { r.atLeastOnce = string(v.Data) == "at-least-once" }},
	{"x-max-length", onBoth, integer(0, unlimited), setInt(func(r *rules) *int64 { return &r.maxLength })},
	{"x-max-length-bytes", onBoth, integer(0, unlimited), setInt(func(r *rules) *int64 { return &r.maxBytes })},
	{"x-max-in-memory-length", onQuorum, integer(0, unlimited), nil},
	{"x-max-in-memory-bytes", onQuorum, integer(0, unlimited), nil},
	{"x-max-priority", onClassic, integer(0, math.MaxUint8), func(r *rules, v frame.Value) {
		n, _ := v.Int()
		r.maxPriority = uint8(max(n, 1))
	}},
	{"x-overflow", onBoth, oneOf(atom("invalid_overflow"), overflowDropHead, overflowReject, overflowRejectDLX),
		func(r *rules, v frame.Value) { r.overflow = string(v.Data) }},
	{"x-queue-mode", onClassic, oneOf(unsupported("mode"), "default", "lazy"), nil},
	{"x-queue-version", onClassic, queueVersion, nil},
	{"x-single-active-consumer", onBoth, ofKind('t'), func(r *rules, v frame.Value) { r.singleActive, _ = v.Bool() }},
	{typeArgument, onBoth, anything, nil},
	{"x-quorum-initial-group-size", onQuorum, integer(1, unlimited), nil},
	{"x-queue-master-locator", onClassic, anything, nil},
	{"x-queue-leader-locator", onBoth, oneOf(atom("invalid_queue_locator_arg"), "client-local", "balanced", "random", "least-leaders"), nil},
	{"x-delivery-limit", onBoth | lenient, integer(math.MinInt64, unlimited), func(r *rules, v frame.Value) {
		r.deliveryLimit, _ = v.Int()
		if r.deliveryLimit < 0 {
			r.deliveryLimit = unlimited
		}
	}},
	{"x-retry-delay", onBoth | lenient, integer(0, message.MaxTTL), setInt(func(r *rules) *int64 { return &r.retryDelay })},
	{"x-retry-max-delay", onBoth | lenient, integer(0, message.MaxTTL), setInt(func(r *rules) *int64 { return &r.retryMax })},
	{timeoutArgument, onBoth | lenient, integer(1, message.MaxTTL), setInt(func(r *rules) *int64 { return &r.consumerTimeout })},
	{"x-message-deduplication", onBoth | lenient, ofKind('t'), func(r *rules, v frame.Value) { r.deduplicate, _ = v.Bool() }},
	{SelectorArgument, onBoth | lenient, wellFormedSelector, func(r *rules, v frame.Value) { r.selector = selectorOf(v) }},
	{JMSPriorityArgument, onBoth | lenient, ofKind('t'), func(r *rules, v frame.Value) { r.jmsPriority, _ = v.Bool() }},
	{virtualTopicArgument, onBoth | lenient, anything, nil}, // read when the queue is added
	{"x-max-age", 0, anything, nil},
	{"x-stream-max-segment-size-bytes", 0, anything, nil},
	{"x-initial-cluster-size", 0, anything, nil},
}

func queueType(quorum bool) string {
	if quorum {
		return "quorum"
	}
	return "classic"
}

func typeBit(quorum bool) int {
	if quorum {
		return onQuorum
	}
	return onClassic
}

func declaredType(arguments frame.Table) string {
	if v, ok := arguments.Get(typeArgument); ok && string(v.Data) != "undefined" {
		return message.ValueText(v)
	}
	return "classic"
}

func parseRules(name amqperr.Resource, arguments frame.Table) (*rules, error) {
	if len(arguments) == 0 {
		return plainRules, nil
	}
	r := *plainRules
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
			return nil, invalidType(name, a.key, v)
		} else if why != "" {
			return nil, invalidArgument(name, a.key, why)
		}
		if a.on&typeBit(r.quorum) == 0 && foreign == nil {
			foreign = foreignArgument(name, a.key, r.quorum)
		}
		if a.apply != nil {
			a.apply(&r, v)
		}
	}
	if r.deadKey != nil && !r.deadLetters {
		return nil, invalidArgument(name, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	if r.quorum && r.overflow == overflowRejectDLX {
		r.overflow = overflowDropHead
	}
	if r.bounded() && r.overflow != overflowDropHead {
		r.reserved = new(reservations)
	}
	r.atLeastOnce = r.atLeastOnce && r.overflow == overflowReject
	return &r, foreign
}

func (r *rules) setType(name amqperr.Resource, arguments frame.Table) error {
	v, ok := arguments.Get(typeArgument)
	if !ok {
		return nil
	}
	if why := oneOf(unsupported("type"), "classic", "quorum", "stream", "undefined")(v); why != "" {
		return invalidArgument(name, typeArgument, why)
	}
	switch string(v.Data) {
	case "stream":
		return invalidArgument(name, typeArgument, "streams are not supported by this broker; use a classic or quorum queue")
	case "quorum":
		r.quorum, r.deliveryLimit = true, quorumDeliveryLimit
	}
	return nil
}

func compareQueueArguments(name amqperr.Resource, quorum bool, received, current frame.Table) error {
	if len(received) == 0 && len(current) == 0 {
		return nil
	}
	for _, a := range queueArguments {
		var err error
		switch {
		case a.key == typeArgument && declaredType(received) != queueType(quorum):
			err = name.Inequivalent(a.key, declaredType(received), queueType(quorum))
		case a.key == typeArgument, a.on&typeBit(quorum) == 0:
		case a.on&lenient == 0, quorum && a.key == "x-delivery-limit":
			err = compareArgument(name, a.key, received, current)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
