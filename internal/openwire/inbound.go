package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"unsafe"

	"github.com/klauspost/compress/zlib"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/openwire/codec"
)

const (
	// envelopeAnnotation is the message's type, then the message as OpenWire encodes it, less what the stored one has anyway.
	envelopeAnnotation = "jms"
	// verbatim, a bit of that type, says that the body is a text that is the same in both encodings, and so needs no second look on its way out.
	verbatim = 0x80

	// maxSpan is the longest time to live or wait, in milliseconds.
	maxSpan = front.MaxDelay
	// maxProperties keeps the AMQP form within the one frame that it must fit.
	maxProperties = 120 << 10
)

var be = binary.BigEndian

var contentTypes = [...][]byte{
	codec.TypeTextMessage:   []byte("text/plain"),
	codec.TypeBytesMessage:  []byte("application/octet-stream"),
	codec.TypeMapMessage:    []byte("application/x-openwire-map"),
	codec.TypeStreamMessage: []byte("application/x-openwire-stream"),
	codec.TypeObjectMessage: []byte("application/x-java-serialized-object"),
}

// errTooSlow says that a message is more work than an event loop should do.
var errTooSlow = errors.New("the message must be stored off the loop")

var errWrongLength = messageFormat.errorf("the message's body is not of the length that it announces")

// inbound turns JMS messages into the broker's, in buffers that it uses again.
type inbound struct {
	// allowance is how many more bytes it may inflate, and converted counts those of all messages.
	allowance, converted int

	codec      codec.Codec
	publishing message.Publishing
	envelope   *codec.Message
	kind       byte // the envelope's first
	inflater   io.ReadCloser
	inflated   bytes.Buffer

	number                       [8]byte
	headers, annotations, others frame.Table
	rest                         codec.Map
	id                           idText
	replyTo, ttl, wire, props    []byte
	text                         []byte
}

// convert returns a message without its address. It is valid until the next call, and borrows m's bytes.
// It makes the envelope of m itself, in which only the destination and the id keep their meaning.
func (in *inbound) convert(kind codec.Type, m *codec.Message, now int64, maxBody int) (*message.Publishing, error) {
	p := &in.publishing
	in.envelope, p.Format, p.Delay, p.Decoded = m, message.JMS, 0, frame.Properties{}
	m.Producer.Connection, m.Transaction.Type, m.Advisory.Destination.Type, m.ID.Text = nil, 0, 0, nil
	if !codec.ValidText(m.Group) || !codec.ValidText(m.CorrelationID) || !codec.ValidText(m.JMSType) {
		return nil, messageFormat.errorf("a header of the message is not valid text")
	}
	if m.ReplyTo.Type != 0 && !readable(m.ReplyTo) || m.OriginalDestination.Type != 0 && !readable(m.OriginalDestination) {
		return nil, invalidDestination.errorf("a destination in a header of the message is blank, has a '?' or is not valid text")
	}
	in.kind = byte(kind)
	if err := in.setBody(kind, maxBody); err != nil {
		return nil, err
	}
	if err := in.setHeaders(m); err != nil {
		return nil, err
	}
	in.annotations = in.annotations[:0]
	in.setProperties(now)
	in.annotateForSelectors()
	in.wire = in.codec.AppendFields(append(in.wire[:0], in.kind), m)
	in.annotations = frame.AppendField(in.annotations, envelopeAnnotation, frame.Value{Kind: 'x', Data: in.wire})
	in.props = p.Decoded.Append(in.props[:0])
	p.Annotations, p.Properties = in.annotations, in.props
	size := len(p.Body) + len(in.wire) + len(in.headers)
	if size > maxBody+envelopeRoom/2 { // its delivery, which adds to it, must fit the frame that a client accepts
		return nil, resourceAllocation.errorf("the message's body and properties are over the limit of %d bytes", maxBody+envelopeRoom/2)
	}
	in.converted += size
	return p, nil
}

// setBody gives text and bytes the form that any protocol can read. Other bodies stay as they are.
func (in *inbound) setBody(kind codec.Type, maxBody int) (err error) {
	p, e := &in.publishing, in.envelope
	p.Body = e.Content
	if e.Content != nil {
		e.Content = e.Content[:0]
	}
	setText(&p.Decoded, frame.HasContentType, &p.Decoded.ContentType, contentTypes[kind])
	if e.Compressed && len(p.Body) > 0 {
		switch kind {
		case codec.TypeBytesMessage:
			p.Body, err = in.inflateBytes(p.Body, maxBody)
			e.Compressed = false
		case codec.TypeTextMessage:
			p.Body, err = in.inflate(p.Body, maxBody+5) // its length, and one byte too many
			e.Compressed = false
		default:
			setText(&p.Decoded, frame.HasContentEncoding, &p.Decoded.ContentEncoding, []byte("deflate"))
		}
	}
	switch {
	case err != nil:
		return err
	case kind != codec.TypeTextMessage:
	case len(p.Body)-4 > maxBody:
		return tooLarge(maxBody)
	case len(p.Body) == 0, len(p.Body) == 4 && int32(be.Uint32(p.Body)) < 0:
		p.Body, e.Content = nil, nil
	case len(p.Body) < 4 || int(be.Uint32(p.Body)) != len(p.Body)-4:
		return errWrongLength
	case codec.IsPlain(p.Body[4:]):
		p.Body, in.kind = p.Body[4:], in.kind|verbatim
	default:
		p.Body = codec.ToUTF8(p.Body[4:])
	}
	if len(p.Body) > maxBody {
		return tooLarge(maxBody)
	}
	return nil
}

func tooLarge(limit int) error {
	return resourceAllocation.errorf("the message's body is over the limit of %d bytes", limit)
}

// inflateBytes goes by the length in front, for the client packs the unused end of its buffer too.
func (in *inbound) inflateBytes(content []byte, maxBody int) ([]byte, error) {
	if len(content) < 4 {
		return nil, errWrongLength
	}
	size := int(be.Uint32(content))
	if size > maxBody {
		return nil, tooLarge(maxBody)
	}
	body, err := in.inflate(content[4:], size)
	if err == nil && len(body) < size {
		return nil, errWrongLength
	}
	return body, err
}

// inflate returns at most limit bytes. It takes memory as they come out, never by a length that the client has announced.
func (in *inbound) inflate(packed []byte, limit int) (_ []byte, err error) {
	if source := bytes.NewReader(packed); in.inflater == nil {
		in.inflater, err = zlib.NewReader(source)
	} else {
		err = in.inflater.(zlib.Resetter).Reset(source, nil)
	}
	in.inflated.Reset()
	if err == nil {
		_, err = in.inflated.ReadFrom(io.LimitReader(in.inflater, int64(min(limit, in.allowance+1))))
	}
	size, allowed := in.inflated.Len(), in.allowance
	in.allowance = max(allowed-size, 0)
	switch {
	case err != nil:
		in.inflater = nil
		return nil, messageFormat.errorf("the message's compressed body is damaged: %v", err)
	case size > allowed:
		return nil, errTooSlow
	}
	return in.inflated.Bytes(), nil
}

// amqpKinds has the AMQP kind of each primitive whose bytes are the same there.
var amqpKinds = [codec.TagLongString]byte{
	codec.TagNull: 'V', codec.TagBool: 't', codec.TagByte: 'b', codec.TagShort: 's', codec.TagInt: 'I', codec.TagLong: 'l',
	codec.TagDouble: 'd', codec.TagFloat: 'f', codec.TagString: 'S', codec.TagBytes: 'x',
}

// setHeaders makes headers of the properties. Those that AMQP cannot hold, or would act on, stay in the envelope.
func (in *inbound) setHeaders(m *codec.Message) (err error) {
	p := &in.publishing
	in.headers, in.rest, in.others = in.headers[:0], in.rest[:0], in.others[:0]
	if m.Properties.Validate() != nil {
		return messageFormat.errorf("the message's properties are malformed, or nest deeper than %d", codec.MaxDepth)
	}
	for name, v := range m.Properties.All() {
		kind, key := amqpKinds[v.Tag], codec.ToUTF8(name)
		if front.IsRepeatHeader(key) {
			if err := front.CheckRepeat(key, in.scheduleText(v)); err != nil {
				return jmsException.errorf("%v", err)
			}
		}
		switch string(key) {
		case front.DelayHeader:
			p.Delay, err = front.ParseDelay(in.scheduleText(v))
			if err != nil {
				return messageFormat.errorf("%v", err)
			}
			continue
		case "CC", "BCC", message.GroupHeader, message.GroupEndHeader:
			kind = 0
		}
		if v.Tag == codec.TagString {
			v.Data = codec.ToUTF8(v.Data)
		}
		if kind == 0 || len(key) > maxName || len(in.headers)+len(key)+len(v.Data) > maxProperties {
			in.rest = in.rest.With(name, v)
			in.others = frame.AppendField(in.others, message.PropertyKey(string(key)), selectable(v))
		} else {
			borrowed := unsafe.String(unsafe.SliceData(key), len(key)) // it is only copied, and a conversion would allocate
			in.headers = frame.AppendField(in.headers, borrowed, frame.Value{Kind: kind, Data: v.Data})
		}
	}
	if len(m.Group) > 0 {
		in.headers = frame.AppendField(in.headers, message.GroupHeader, frame.Value{Kind: 'S', Data: codec.ToUTF8(m.Group)})
		if m.GroupSequence < 0 {
			in.headers = frame.AppendField(in.headers, message.GroupEndHeader, frame.Bool(true))
		}
	}
	in.envelope.Properties = in.rest
	if len(in.headers) > 0 {
		p.Decoded.Present, p.Decoded.Headers = p.Decoded.Present|frame.HasHeaders, in.headers
	}
	return nil
}

// selectable returns what selectors need of a property. Of a list, a map or a character that is only its presence.
func selectable(v codec.Value) frame.Value {
	if kind := amqpKinds[v.Tag]; kind != 0 && kind != 'x' {
		return frame.Value{Kind: kind, Data: v.Data}
	}
	return frame.Value{Kind: 'x'}
}

// scheduleText returns the value of a scheduler's property, which may be a number or a string.
func (in *inbound) scheduleText(v codec.Value) []byte {
	if n, ok := v.Int(); ok {
		in.text = strconv.AppendInt(in.text[:0], n, 10)
		return in.text
	}
	if v.Tag == codec.TagString || v.Tag == codec.TagNull {
		return v.Data
	}
	return []byte("of another type")
}

// setProperties maps the JMS headers. Those that only selectors read go in the annotations, under their JMS names.
func (in *inbound) setProperties(now int64) {
	p, e := &in.publishing, in.envelope
	d := &p.Decoded
	d.Present |= frame.HasDeliveryMode | frame.HasPriority
	d.DeliveryMode, d.Priority = 1, e.Priority
	if e.Persistent {
		d.DeliveryMode = 2
	}
	in.setOrHide("JMSMessageID", frame.HasMessageID, &d.MessageID, in.id.text(&e.ID))
	in.setOrHide("JMSCorrelationID", frame.HasCorrelationID, &d.CorrelationID, e.CorrelationID)
	in.setOrHide("JMSType", frame.HasType, &d.Type, e.JMSType)
	if e.Timestamp > 0 {
		d.Present, d.Timestamp = d.Present|frame.HasTimestamp, uint64(e.Timestamp/1000)
		in.annotateLong(message.AnnotationTime, e.Timestamp)
	}
	if e.GroupSequence != 0 {
		in.annotateLong("JMSXGroupSeq", int64(e.GroupSequence))
	}
	if e.Expiration > 0 { // as in ActiveMQ, a delayed message starts to age when it is released
		e.Expiration = min(e.Expiration, now+maxSpan) + p.Delay
		in.ttl = strconv.AppendInt(in.ttl[:0], min(max(e.Expiration-now, 0), maxSpan), 10)
		setText(d, frame.HasExpiration, &d.Expiration, in.ttl)
		in.annotateLong(message.AnnotationExpiration, e.Expiration)
	}
	in.replyTo = in.replyTo[:0]
	if e.ReplyTo.Type == codec.TypeTopic {
		in.replyTo = append(in.replyTo, message.TopicReplyPrefix...)
	}
	if e.ReplyTo.Type != 0 && e.ReplyTo.Type != codec.TypeTempTopic {
		_, in.replyTo, _ = address(in.replyTo, e.ReplyTo) // one that AMQP cannot express is left out
		setText(d, frame.HasReplyTo, &d.ReplyTo, in.replyTo)
	}
}

// annotateForSelectors keeps what selectors could find only in the envelope, which the broker cannot read.
func (in *inbound) annotateForSelectors() {
	e := in.envelope
	if len(in.others) > 0 {
		in.annotations = frame.AppendField(in.annotations, message.AnnotationProperties, frame.Nested(in.others))
	}
	if e.OriginalDestination.Type != 0 {
		in.annotateDestination(message.AnnotationDestination, e.OriginalDestination)
	}
	if e.ReplyTo.Type != 0 && (len(in.replyTo) == 0 || isComposite(e.ReplyTo)) {
		in.annotateDestination("JMSReplyTo", e.ReplyTo)
	}
}

// annotateDestination writes a destination as ActiveMQ does. A composite has no scheme of its own.
func (in *inbound) annotateDestination(name string, d codec.Destination) {
	in.text = in.text[:0]
	for scheme, kind := range schemes {
		if kind == d.Type && !isComposite(d) {
			in.text = append(append(in.text, scheme...), "://"...)
		}
	}
	in.text = append(in.text, codec.ToUTF8(d.Name)...)
	in.annotations = frame.AppendField(in.annotations, name, frame.Value{Kind: 'S', Data: in.text})
}

func setText(d *frame.Properties, flag frame.PropertyFlags, field *[]byte, text []byte) {
	if text != nil {
		d.Present, *field = d.Present|flag, text
	}
}

func (in *inbound) setOrHide(name string, flag frame.PropertyFlags, field *[]byte, text []byte) {
	if text == nil {
		return
	}
	text = codec.ToUTF8(text)
	if len(text) > maxName {
		in.annotations = frame.AppendField(in.annotations, name, frame.Value{Kind: 'S', Data: text})
	} else {
		setText(&in.publishing.Decoded, flag, field, text)
	}
}

func (in *inbound) annotateLong(name string, n int64) {
	be.PutUint64(in.number[:], uint64(n))
	in.annotations = frame.AppendField(in.annotations, name, frame.Value{Kind: 'l', Data: in.number[:]})
}
