package stomp

import (
	"bytes"
	"math"
	"strconv"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/front"
)

const persistent = 2

// textProperties are the headers that are AMQP's short strings.
var textProperties = [...]struct {
	header string
	flag   frame.PropertyFlags
	field  func(*frame.Properties) *[]byte
}{
	{"content-type", frame.HasContentType, func(p *frame.Properties) *[]byte { return &p.ContentType }},
	{"content-encoding", frame.HasContentEncoding, func(p *frame.Properties) *[]byte { return &p.ContentEncoding }},
	{"correlation-id", frame.HasCorrelationID, func(p *frame.Properties) *[]byte { return &p.CorrelationID }},
	{"reply-to", frame.HasReplyTo, func(p *frame.Properties) *[]byte { return &p.ReplyTo }},
	{"expiration", frame.HasExpiration, func(p *frame.Properties) *[]byte { return &p.Expiration }},
	{"amqp-message-id", frame.HasMessageID, func(p *frame.Properties) *[]byte { return &p.MessageID }},
	{"type", frame.HasType, func(p *frame.Properties) *[]byte { return &p.Type }},
	{"user-id", frame.HasUserID, func(p *frame.Properties) *[]byte { return &p.UserID }},
	{"app-id", frame.HasAppID, func(p *frame.Properties) *[]byte { return &p.AppID }},
}

// anyText has the flags of textProperties.
const anyText = ^(frame.HasHeaders | frame.HasDeliveryMode | frame.HasPriority | frame.HasTimestamp)

// isFraming reports whether a header is the protocol's own, so that no message may carry it.
func isFraming(name []byte) bool {
	switch string(name) {
	case "destination", "content-length", "receipt", "transaction", "message-id", "subscription", "ack", "redelivered":
		return true
	}
	return false
}

// readProperties maps a SEND's headers. p borrows the frame, and builds its table in buffer.
func readProperties(p *frame.Properties, f *Frame, buffer []byte) error {
	*p = frame.Properties{}
	p.Headers = buffer[:0]
	for i := range f.Headers {
		if err := readProperty(p, &f.Headers[i]); err != nil {
			return err
		}
	}
	if len(p.Headers) > 0 {
		p.Present |= frame.HasHeaders
	}
	return nil
}

func readProperty(p *frame.Properties, h *Header) (err error) {
	if isFraming(h.Name) {
		if string(h.Name) == "message-id" {
			return invalidHeader("'message-id' is not allowed on 'SEND'.\n")
		}
		return nil
	}
	for i := range textProperties {
		if property := &textProperties[i]; property.header == string(h.Name) {
			if len(h.Value) > math.MaxUint8 {
				return invalidHeader("'%s' is longer than %d bytes\n", h.Name, math.MaxUint8)
			}
			p.Present, *property.field(p) = p.Present|property.flag, h.Value
			return nil
		}
	}
	switch string(h.Name) {
	case front.DelayHeader: // or a consumer that forwards the message would delay it again
	case "persistent":
		if string(h.Value) == "true" {
			p.Present, p.DeliveryMode = p.Present|frame.HasDeliveryMode, persistent
		}
	case "priority":
		var priority uint64
		priority, err = number(*h, math.MaxUint8)
		p.Present, p.Priority = p.Present|frame.HasPriority, uint8(priority)
	case "timestamp":
		p.Present |= frame.HasTimestamp
		p.Timestamp, err = number(*h, math.MaxInt64)
	default:
		if len(h.Name) > math.MaxUint8 {
			return invalidHeader("A header's name is longer than %d bytes\n", math.MaxUint8)
		}
		p.Headers = frame.AppendField(p.Headers, string(h.Name), frame.Value{Kind: 'S', Data: h.Value})
	}
	return err
}

func number(h Header, most uint64) (uint64, error) {
	n, err := strconv.ParseUint(string(bytes.TrimSpace(h.Value)), 10, 64)
	if err != nil || n > most {
		return 0, invalidHeader("'%s' must be a whole number from 0 to %d\n", h.Name, most)
	}
	return n, nil
}

// appendProperties writes a stored message's headers. Properties come first, so they win over headers of the same name.
func appendProperties(out []byte, version Version, p *frame.Properties) []byte {
	var digits [32]byte
	for i := 0; i < len(textProperties) && p.Present&anyText != 0; i++ {
		property := &textProperties[i]
		if p.Present&property.flag == 0 {
			continue
		}
		if value := *property.field(p); property.flag == frame.HasReplyTo && !bytes.HasPrefix(value, []byte("/")) {
			out = AppendHeader(out, version, property.header, replyQueuePrefix+string(value))
		} else {
			out = AppendHeader(out, version, property.header, value)
		}
	}
	if p.DeliveryMode == persistent {
		out = append(out, "persistent:true\n"...)
	}
	if p.Present&frame.HasPriority != 0 {
		out = AppendHeader(out, version, "priority", strconv.AppendUint(digits[:0], uint64(p.Priority), 10))
	}
	if p.Present&frame.HasTimestamp != 0 {
		out = AppendHeader(out, version, "timestamp", strconv.AppendUint(digits[:0], p.Timestamp, 10))
	}
	for name, v := range p.Headers.All() {
		if value, ok := valueText(digits[:0], v); ok && !isFraming(name) {
			out = AppendHeader(out, version, name, value)
		}
	}
	return out
}

// valueText has none for tables, arrays and the like.
func valueText(buffer []byte, v frame.Value) ([]byte, bool) {
	if v.Kind == 'S' {
		return v.Data, true
	}
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(buffer, n, 10), true
	}
	if b, ok := v.Bool(); ok {
		return strconv.AppendBool(buffer, b), true
	}
	f, ok := v.Float()
	return strconv.AppendFloat(buffer, f, 'g', -1, 64), ok
}
