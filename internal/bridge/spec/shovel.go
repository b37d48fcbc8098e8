package spec

import (
	"encoding/json"
	"errors"
	"math"

	"github.com/leveretmq/leveret/frame"
)

// Shovel moves messages from a source to a target.
type Shovel struct {
	Source, Target End
	Pace
	ConsumerArguments frame.Table
	// DeleteAfter is a number of messages, Never or QueueLength.
	DeleteAfter                     int64
	ForwardHeaders, TimestampHeader bool
	// Internal protects it from delete_shovel.
	Internal bool
	// Properties replace those of each message.
	Properties frame.Properties
}

// The values of DeleteAfter that are not counts.
const (
	Never       = -1
	QueueLength = -2
)

// AMQP10 is the protocol that an End may name, so that definitions import, and that no shovel can run on.
const AMQP10 = "amqp10"

// End is one end of a shovel. What the parameter leaves out is nil.
type End struct {
	Protocol             string
	Addresses            []Address
	Queue, Exchange, Key *string
	QueueArguments       frame.Table
	Predeclared          bool
}

// ParseShovel reads a parameter of ComponentShovel.
func ParseShovel(name string, value []byte) (Shovel, error) {
	f := newFields(name, value)
	s := Shovel{Source: readEnd(f, "src"), Target: readEnd(f, "dest"), Pace: defaultPace, DeleteAfter: Never}
	if s.Source.Protocol != AMQP10 && s.Source.Queue == nil && s.Source.Exchange == nil {
		f.problem("Must specify 'src-exchange' or 'src-queue'")
	}
	s.read(f)
	f.number("src-prefetch-count", &s.Prefetch, 0, math.MaxUint16)
	f.table("src-consumer-args", &s.ConsumerArguments)
	// Each of these has an older name, which the newer overrides.
	for _, prefix := range [][2]string{{"", ""}, {"src-", "dest-"}} {
		s.readDeleteAfter(f, prefix[0]+"delete-after")
		f.flag(prefix[1]+"add-forward-headers", &s.ForwardHeaders)
		f.flag(prefix[1]+"add-timestamp-header", &s.TimestampHeader)
		s.readProperties(f, prefix[1]+"publish-properties")
	}
	if s.DeleteAfter >= 0 && s.AckMode == "no-ack" {
		f.problem("Cannot specify 'no-ack' and numerical 'delete-after'")
	}
	f.flag("internal", &s.Internal)
	f.table("internal_owner", new(frame.Table))
	return s, f.finish()
}

// CheckProtocols refuses a shovel that cannot run here.
func (s *Shovel) CheckProtocols() error {
	if s.Source.Protocol == AMQP10 || s.Target.Protocol == AMQP10 {
		return errors.New("this broker has no AMQP 1.0; use the protocol amqp091")
	}
	return nil
}

func readEnd(f *fields, side string) End {
	e := End{Protocol: "amqp091", Addresses: f.addresses(side+"-uri", "/")}
	f.choice(side+"-protocol", &e.Protocol, "amqp091", "local", AMQP10)
	switch e.Protocol {
	case AMQP10:
		f.take(side+"-address", new(string), "a string")
		for _, key := range []string{"-properties", "-application-properties", "-message-annotations"} {
			f.table(side+key, new(frame.Table))
		}
		return e
	case "local":
		for i := range e.Addresses {
			e.Addresses[i].Host = ""
		}
	}
	e.Queue, e.Exchange, e.Key = f.optionalText(side+"-queue"), f.optionalText(side+"-exchange"), f.optionalText(side+"-exchange-key")
	if e.Queue != nil && e.Exchange != nil {
		f.problem("Cannot specify '%s-exchange' and '%s-queue'", side, side)
	} else if e.Queue != nil && *e.Queue == "" {
		f.problem("%s-queue cannot be empty", side)
	}
	f.table(side+"-queue-args", &e.QueueArguments)
	f.flag(side+"-predeclared", &e.Predeclared)
	return e
}

func (s *Shovel) readDeleteAfter(f *fields, key string) {
	word := ""
	if json.Unmarshal(f.unread[key], &word) != nil {
		f.number(key, &s.DeleteAfter, 0, math.MaxInt64)
		return
	}
	f.choice(key, &word, "never", "queue-length")
	s.DeleteAfter = Never
	if word == "queue-length" {
		s.DeleteAfter = QueueLength
	}
}

// textProperties returns where p keeps each property that is a string.
func textProperties(p *frame.Properties) []textProperty {
	return []textProperty{
		{"content_type", frame.HasContentType, &p.ContentType}, {"content_encoding", frame.HasContentEncoding, &p.ContentEncoding},
		{"correlation_id", frame.HasCorrelationID, &p.CorrelationID}, {"reply_to", frame.HasReplyTo, &p.ReplyTo},
		{"expiration", frame.HasExpiration, &p.Expiration}, {"message_id", frame.HasMessageID, &p.MessageID},
		{"type", frame.HasType, &p.Type}, {"user_id", frame.HasUserID, &p.UserID},
		{"app_id", frame.HasAppID, &p.AppID}, {"cluster_id", frame.HasClusterID, &p.ClusterID},
	}
}

type textProperty struct {
	name  string
	flag  frame.PropertyFlags
	value *[]byte
}

func (s *Shovel) readProperties(outer *fields, key string) {
	var raw json.RawMessage
	if !outer.take(key, &raw, "an object") {
		return
	}
	s.Properties = frame.Properties{}
	f, p := newFields(key, raw), &s.Properties
	for _, property := range textProperties(p) {
		if text := f.optionalText(property.name); text != nil {
			p.Present |= property.flag
			*property.value = []byte(*text)
		}
	}
	number := func(name string, flag frame.PropertyFlags, most int64) (n int64) {
		if f.number(name, &n, 0, most) {
			p.Present |= flag
		}
		return n
	}
	p.DeliveryMode = uint8(number("delivery_mode", frame.HasDeliveryMode, 2))
	p.Priority = uint8(number("priority", frame.HasPriority, math.MaxUint8))
	p.Timestamp = uint64(number("timestamp", frame.HasTimestamp, math.MaxInt64))
	if err := f.finish(); err != nil {
		outer.problem("%v", err)
	}
}

// Override gives a message the shovel's Properties.
func (s *Shovel) Override(p *frame.Properties) {
	set := &s.Properties
	p.Present |= set.Present
	if set.Present == 0 {
		return
	}
	theirs := textProperties(p)
	for i, ours := range textProperties(set) {
		if set.Present&ours.flag != 0 {
			*theirs[i].value = *ours.value
		}
	}
	if set.Present&frame.HasDeliveryMode != 0 {
		p.DeliveryMode = set.DeliveryMode
	}
	if set.Present&frame.HasPriority != 0 {
		p.Priority = set.Priority
	}
	if set.Present&frame.HasTimestamp != 0 {
		p.Timestamp = set.Timestamp
	}
}
