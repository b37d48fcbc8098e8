package frame

import "encoding/binary"

// PropertyFlags says which properties a message has.
type PropertyFlags uint16

// The flags, with their values on the wire.
const (
	HasContentType PropertyFlags = 0x8000 >> iota
	HasContentEncoding
	HasHeaders
	HasDeliveryMode
	HasPriority
	HasCorrelationID
	HasReplyTo
	HasExpiration
	HasMessageID
	HasTimestamp
	HasType
	HasUserID
	HasAppID
	HasClusterID
)

// Properties are the properties of a message. Present alone decides which of
// them exist, since an empty property differs from an absent one.
type Properties struct {
	Present         PropertyFlags
	ContentType     []byte
	ContentEncoding []byte
	Headers         Table
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   []byte
	ReplyTo         []byte
	Expiration      []byte
	MessageID       []byte
	Timestamp       uint64
	Type            []byte
	UserID          []byte
	AppID           []byte
	ClusterID       []byte
}

// Decode reads the flag word and the values, and zeroes every absent property.
// The slices borrow b. It does not look inside Headers: see Table.Validate.
//
// Like RabbitMQ, it gives the two lowest flags no meaning, so there is never a
// second flag word. They stay in Present, for Append to write back.
func (p *Properties) Decode(b []byte) error {
	r := reader{buf: b}
	has := PropertyFlags(r.short())
	*p = Properties{}
	p.Present = has
	if has&HasContentType != 0 {
		p.ContentType = r.shortstr()
	}
	if has&HasContentEncoding != 0 {
		p.ContentEncoding = r.shortstr()
	}
	if has&HasHeaders != 0 {
		p.Headers = r.longstr()
	}
	if has&HasDeliveryMode != 0 {
		p.DeliveryMode = r.octet()
	}
	if has&HasPriority != 0 {
		p.Priority = r.octet()
	}
	if has&HasCorrelationID != 0 {
		p.CorrelationID = r.shortstr()
	}
	if has&HasReplyTo != 0 {
		p.ReplyTo = r.shortstr()
	}
	if has&HasExpiration != 0 {
		p.Expiration = r.shortstr()
	}
	if has&HasMessageID != 0 {
		p.MessageID = r.shortstr()
	}
	if has&HasTimestamp != 0 {
		p.Timestamp = r.longlong()
	}
	if has&HasType != 0 {
		p.Type = r.shortstr()
	}
	if has&HasUserID != 0 {
		p.UserID = r.shortstr()
	}
	if has&HasAppID != 0 {
		p.AppID = r.shortstr()
	}
	if has&HasClusterID != 0 {
		p.ClusterID = r.shortstr()
	}
	return r.finish()
}

// Append appends the flag word and the properties that it names, cutting short
// strings to 255 bytes. After Decode it reproduces the input exactly.
func (p *Properties) Append(dst []byte) []byte {
	has := p.Present
	dst = binary.BigEndian.AppendUint16(dst, uint16(has))
	if has&HasContentType != 0 {
		dst = appendShortstr(dst, p.ContentType)
	}
	if has&HasContentEncoding != 0 {
		dst = appendShortstr(dst, p.ContentEncoding)
	}
	if has&HasHeaders != 0 {
		dst = appendLongstr(dst, p.Headers)
	}
	if has&HasDeliveryMode != 0 {
		dst = append(dst, p.DeliveryMode)
	}
	if has&HasPriority != 0 {
		dst = append(dst, p.Priority)
	}
	if has&HasCorrelationID != 0 {
		dst = appendShortstr(dst, p.CorrelationID)
	}
	if has&HasReplyTo != 0 {
		dst = appendShortstr(dst, p.ReplyTo)
	}
	if has&HasExpiration != 0 {
		dst = appendShortstr(dst, p.Expiration)
	}
	if has&HasMessageID != 0 {
		dst = appendShortstr(dst, p.MessageID)
	}
	if has&HasTimestamp != 0 {
		dst = binary.BigEndian.AppendUint64(dst, p.Timestamp)
	}
	if has&HasType != 0 {
		dst = appendShortstr(dst, p.Type)
	}
	if has&HasUserID != 0 {
		dst = appendShortstr(dst, p.UserID)
	}
	if has&HasAppID != 0 {
		dst = appendShortstr(dst, p.AppID)
	}
	if has&HasClusterID != 0 {
		dst = appendShortstr(dst, p.ClusterID)
	}
	return dst
}
