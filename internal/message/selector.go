package message

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/selector"
)

// UnknownHeaders are those that ActiveMQ's selectors can name, and that no message has here.
var UnknownHeaders = []string{"JMSXProducerTXID", "JMSActiveMQBrokerInTime", "JMSActiveMQBrokerOutTime", "JMSActiveMQBrokerPath"}

// ParseSelector is selector.Parse, and also refuses a selector that would silently match the wrong messages.
func ParseSelector(text string) (*selector.Selector, error) {
	return selector.Parse(text, UnknownHeaders...)
}

// Fields shows a message to selectors as a JMS consumer would see it.
type Fields struct {
	message    Message
	properties frame.Properties

	queue        string
	redeliveries uint16
	now          int64
}

// Show borrows a stored message. It takes the time in Unix milliseconds.
func (f *Fields) Show(m *Message, now int64) {
	_ = f.properties.Decode(m.View()) // they were checked on their way in
	f.message, f.now = *m, now
}

// ShowPublishing is Show for a message that has been decoded.
func (f *Fields) ShowPublishing(p *Publishing, now int64) {
	f.message, f.properties, f.now = p.Message, p.Decoded, now
}

// ShowPlace adds what only the message's queue knows.
func (f *Fields) ShowPlace(queue string, returns uint16, redelivered bool) {
	f.queue, f.redeliveries = queue, returns
	if redelivered {
		f.redeliveries = max(returns, 1)
	}
}

// Group returns that of the message.
func (f *Fields) Group() Group { return GroupOf(f.properties.Headers) }

// Field implements selector.Fields.
func (f *Fields) Field(name string) selector.Value {
	if strings.HasPrefix(name, "JMS") {
		if v, ok := f.message.Annotation(name); ok {
			return selectorValue(v)
		}
		if v, ok := f.standard(name); ok {
			return v
		}
	}
	v, ok := f.properties.Headers.Get(name)
	if !ok {
		if others, some := f.message.Annotation(AnnotationProperties); some {
			v, _ = frame.Table(others.Data).Get(PropertyKey(name))
		}
	}
	return selectorValue(v)
}

var persistentText, nonPersistentText = []byte("PERSISTENT"), []byte("NON_PERSISTENT")

func (f *Fields) standard(name string) (v selector.Value, present bool) {
	p := &f.properties
	switch name {
	case "JMSPriority":
		if p.Present&frame.HasPriority == 0 {
			return selector.Int(DefaultJMSPriority), true
		}
		return selector.Int(int64(p.Priority)), true
	case "JMSDeliveryMode":
		if p.DeliveryMode == Persistent {
			return selector.Text(persistentText), true
		}
		return selector.Text(nonPersistentText), true
	case "JMSTimestamp":
		if exact, ok := f.message.Annotation(AnnotationTime); ok {
			return selectorValue(exact), true
		}
		return selector.Int(int64(p.Timestamp) * 1000), true
	case "JMSExpiration":
		return selector.Int(f.expiration()), true
	case "JMSCorrelationID":
		return selector.Text(p.CorrelationID), p.Present&frame.HasCorrelationID != 0
	case "JMSMessageID":
		return selector.MessageID(p.MessageID), p.Present&frame.HasMessageID != 0
	case "JMSType":
		return selector.Text(p.Type), p.Present&frame.HasType != 0
	case "JMSDestination":
		if text := destinationOf(&f.message); text != nil {
			return selector.Text(text), true
		}
		return selector.Text(queueDestination([]byte(f.queue))), true
	case "JMSReplyTo":
		return selector.Text(replyDestination(p.ReplyTo)), len(p.ReplyTo) > 0
	case "JMSRedelivered":
		return selector.Bool(f.redeliveries > 0), true
	case "JMSXDeliveryCount":
		return selector.Int(int64(f.redeliveries) + 1), true
	case "JMSXUserID":
		return selector.Text(p.UserID), p.Present&frame.HasUserID != 0
	case "JMSXGroupID":
		group, ok := p.Headers.Get(GroupHeader)
		return selectorValue(group), ok
	case "JMSXGroupSeq":
		if own, ok := p.Headers.Get(name); ok {
			return selectorValue(own), true
		}
		return selector.Int(0), true
	case "JMSXGroupFirstForConsumer": // as in ActiveMQ, it is set only once a consumer has been chosen
		return selector.Bool(false), true
	}
	return v, false
}

// expiration is for a message from another protocol, which gets that time of day only at its delivery.
func (f *Fields) expiration() int64 {
	if f.properties.Present&frame.HasExpiration == 0 {
		return 0
	}
	ttl, _ := parseExpiration(f.properties.Expiration) // it was checked on its way in
	if ttl == 0 {
		return 0
	}
	return f.now + ttl
}

func selectorValue(v frame.Value) selector.Value {
	if v.Kind == 'S' {
		return selector.Text(v.Data)
	}
	if n, ok := v.Int(); ok {
		return selector.Int(n)
	}
	if f, ok := v.Float(); ok && v.Kind == 'f' {
		return selector.Float32(float32(f))
	} else if ok {
		return selector.Float(f)
	}
	if b, ok := v.Bool(); ok {
		return selector.Bool(b)
	}
	if seconds, ok := v.Timestamp(); ok {
		return selector.Int(seconds * 1000)
	}
	switch v.Kind {
	case 0, 'V':
		return selector.Value{}
	case 'D':
		return selector.Float(DecimalValue(v))
	}
	return selector.Opaque()
}

// DecimalValue returns the double that JMS has for an AMQP decimal.
func DecimalValue(v frame.Value) float64 {
	return float64(int32(binary.BigEndian.Uint32(v.Data[1:]))) / math.Pow10(int(v.Data[0]))
}
