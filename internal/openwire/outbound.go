package openwire

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

const defaultPriority, maxPriority = 4, 9

// outbound turns the broker's messages into JMS ones, in buffers that it uses again.
type outbound struct {
	maxBody int

	codec      codec.Codec
	decoded    frame.Properties
	dispatch   codec.MessageDispatch
	properties codec.Map
}

// convert fills the message of o.dispatch, which borrows the stored one. It reports whether
// the message has the id that its producer gave it. If not, the caller must give it one.
func (o *outbound) convert(stored *message.Message, now int64) (ownID bool) {
	d, m := &o.decoded, &o.dispatch.Message
	_ = d.Decode(stored.Properties) // they were checked on their way in
	envelope, _ := frame.Table(stored.Annotations).Get(envelopeAnnotation)
	ownID = stored.Format == message.JMS && len(envelope.Data) > 0 && o.codec.Decode(envelope.Data[1:], m) == nil
	if ownID {
		o.dispatch.Type = codec.Type(envelope.Data[0] &^ verbatim)
		if d.Present&frame.HasExpiration == 0 { // it has been a dead letter
			m.Expiration = 0
		}
	} else {
		o.adopt(stored, now)
	}
	if string(stored.RoutingKey) == message.DeadLetterQueue {
		o.nameFailedQueue(stored)
	}
	if m.Content != nil {
		o.setContent(stored.Body, ownID && envelope.Data[0]&verbatim != 0)
	}
	o.properties = append(o.properties[:0], m.Properties...)
	for name, v := range d.Headers.All() {
		switch string(name) {
		case message.GroupHeader, message.GroupEndHeader:
		case "x-death", "dlqDeliveryFailureCause": // it may be back in a queue where a client has seen its id, and would take it for a duplicate
			ownID = false
			fallthrough
		default:
			o.properties = o.properties.With(codec.ToModified(name), primitiveOf(v, false))
		}
	}
	m.Properties = o.properties
	if len(o.properties) == 0 {
		m.Properties = nil
	} else if cap(o.properties) > front.LargeMessage {
		o.properties = nil
	}
	return ownID
}

// nameFailedQueue gives a dead letter the queue that the broker has recorded, which its envelope need not have.
func (o *outbound) nameFailedQueue(stored *message.Message) {
	recorded, _ := frame.Table(stored.Annotations).Get(message.AnnotationDestination)
	if name, ok := bytes.CutPrefix(recorded.Data, []byte("queue://")); ok {
		o.dispatch.Message.OriginalDestination = destinationFor(codec.TypeQueue, name)
	}
}

func (o *outbound) setContent(body []byte, plain bool) {
	m := &o.dispatch.Message
	m.Content = body
	if body == nil {
		m.Content = []byte{}
	}
	if o.dispatch.Type != codec.TypeTextMessage {
		return
	}
	if !plain {
		body = codec.ToModified(body)
	}
	if len(body) > o.maxBody { // it has outgrown the frame that the client accepts
		o.dispatch.Type = codec.TypeBytesMessage
	} else {
		m.Content, m.Sized = body, true
	}
}

// adopt makes the JMS headers of a message from another protocol.
func (o *outbound) adopt(stored *message.Message, now int64) {
	d, m := &o.decoded, &o.dispatch.Message
	*m = codec.Message{
		Persistent: d.DeliveryMode == 2, Priority: defaultPriority, Timestamp: int64(d.Timestamp) * 1000,
		CorrelationID: codec.ToModified(d.CorrelationID), JMSType: codec.ToModified(d.Type), Content: []byte{},
	}
	o.dispatch.Type = codec.TypeBytesMessage
	if isText(d) && utf8.Valid(stored.Body) {
		o.dispatch.Type = codec.TypeTextMessage
	}
	if string(stored.Exchange) == message.TopicExchange {
		m.Destination = destinationFor(codec.TypeTopic, stored.RoutingKey)
	}
	if d.Present&frame.HasPriority != 0 {
		m.Priority = min(d.Priority, maxPriority)
	}
	if d.Present&frame.HasExpiration != 0 { // the queue knows the true deadline, and has just checked it
		if ttl, err := strconv.ParseInt(string(d.Expiration), 10, 64); err == nil && ttl > 0 {
			m.Expiration = now + ttl
		}
	}
	if topic, ok := bytes.CutPrefix(d.ReplyTo, []byte(message.TopicReplyPrefix)); ok && len(topic) > 0 {
		m.ReplyTo = destinationFor(codec.TypeTopic, topic)
	} else {
		m.ReplyTo = destinationFor(codec.TypeQueue, bytes.TrimPrefix(d.ReplyTo, []byte("/queue/")))
	}
	group, _ := d.Headers.Get(message.GroupHeader)
	if n, ok := group.Int(); ok {
		m.Group = strconv.AppendInt(nil, n, 10)
	} else if text, _ := group.Text(); len(text) <= math.MaxUint16/3 {
		m.Group = codec.ToModified(text)
	}
}

// isText reports whether a body claims to be text. Nothing from another protocol ever becomes an ObjectMessage.
func isText(d *frame.Properties) bool {
	if encoding := string(d.ContentEncoding); encoding != "" && !strings.EqualFold(encoding, "utf-8") {
		return false
	}
	media, _, _ := bytes.Cut(d.ContentType, []byte(";"))
	return bytes.HasPrefix(media, []byte("text/")) || bytes.HasSuffix(media, []byte("json")) || bytes.HasSuffix(media, []byte("xml"))
}

var primitiveTags = func() (tags [256]codec.Tag) {
	for tag, kind := range amqpKinds {
		if kind != 0 {
			tags[kind] = codec.Tag(tag)
		}
	}
	return tags
}()

// primitiveOf maps a header's value. Clients read a string as UTF-8 at the top level, but some only as modified UTF-8 below.
func primitiveOf(v frame.Value, nested bool) codec.Value {
	switch v.Kind {
	case 'S':
		if nested {
			v.Data = codec.ToModified(v.Data)
		}
	case 'B', 'u', 'i', 'L':
		n, _ := v.Int()
		return codec.Long(n)
	case 'T':
		seconds, _ := v.Timestamp()
		return codec.Long(seconds * 1000)
	case 'D':
		return codec.Value{Tag: codec.TagDouble, Data: be.AppendUint64(nil, math.Float64bits(message.DecimalValue(v)))}
	case 'A':
		var list []byte
		for item := range v.Items() {
			list = codec.AppendItem(list, primitiveOf(item, true))
		}
		return codec.Value{Tag: codec.TagList, Data: list}
	case 'F':
		var entries codec.Map
		for name, item := range frame.Table(v.Data).All() {
			entries = entries.With(codec.ToModified(name), primitiveOf(item, true))
		}
		return codec.Value{Tag: codec.TagMap, Data: entries}
	}
	return codec.Value{Tag: primitiveTags[v.Kind], Data: v.Data}
}
