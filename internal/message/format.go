package message

import (
	"fmt"
	"math"

	"github.com/leveretmq/leveret/frame"
)

// Format says how a message's properties and body are encoded. It is stored, so a value is never used again.
type Format uint8

// The formats whose properties are AMQP 0-9-1's already, and which so need no Codec.
const (
	AMQP091 Format = iota
	// JMS has the rest of an OpenWire message in its annotations.
	JMS
)

// Codec converts the messages of one format for the broker's rules, and for readers of other protocols.
// Its front end has checked each message on the way in, so neither method can fail.
// They take a copy, because a pointer would move every message that the broker looks at to the heap.
type Codec interface {
	// AppendProperties appends the message's properties, as AMQP 0-9-1 encodes them.
	AppendProperties(b []byte, m Message) []byte
	// Body returns the payload alone. It may be a part of m.Body.
	Body(m Message) []byte
}

var codecs [math.MaxUint8 + 1]Codec

// Register gives a format its codec. The package of the format's front end calls it from its init.
func Register(format Format, codec Codec) {
	if !format.needsCodec() || codecs[format] != nil {
		panic(fmt.Sprintf("message: format %d is taken", format))
	}
	codecs[format] = codec
}

func (f Format) needsCodec() bool { return f > JMS }

// View returns the message's properties as AMQP 0-9-1 encodes them, with any changes that the broker has made.
func (m *Message) View() []byte {
	if !m.Format.needsCodec() {
		return m.Properties
	}
	return m.convertedProperties()
}

func (m *Message) convertedProperties() []byte {
	if changed, ok := m.Annotation(annotationView); ok {
		return changed.Data
	}
	if codec := codecs[m.Format]; codec != nil {
		return codec.AppendProperties(nil, *m)
	}
	return new(frame.Properties).Append(nil) // a later release wrote it, so only its body can be passed on
}

// SetView changes the message's properties. A format with a codec keeps its bytes, and gets the change as an annotation.
func (m *Message) SetView(properties []byte) {
	if m.Format.needsCodec() {
		m.Annotations = frame.Table(m.Annotations).With(annotationView, Text(properties))
	} else {
		m.Properties = properties
	}
}

// Headers returns the headers of the message's view.
func (m *Message) Headers() frame.Table {
	var p frame.Properties
	if p.Decode(m.View()) != nil {
		return nil
	}
	return p.Headers
}

// ConvertFor readies the message for a reader that understands one format besides AMQP091 and JMS.
func (m *Message) ConvertFor(reader Format) {
	if m.Format.needsCodec() && m.Format != reader {
		m.convert()
	}
}

func (m *Message) convert() {
	properties := m.View()
	if codec := codecs[m.Format]; codec != nil {
		m.Body = codec.Body(*m)
	}
	m.Format, m.Properties = AMQP091, properties
}
