package api

import (
	"math"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/tablejson"
)

// propertiesBody is a message's properties as a request gives them.
type propertiesBody struct {
	ContentType     *string          `json:"content_type"`
	ContentEncoding *string          `json:"content_encoding"`
	Headers         *tablejson.Table `json:"headers"`
	DeliveryMode    *admin.Number    `json:"delivery_mode"`
	Priority        *admin.Number    `json:"priority"`
	CorrelationID   *string          `json:"correlation_id"`
	ReplyTo         *string          `json:"reply_to"`
	Expiration      *string          `json:"expiration"`
	MessageID       *string          `json:"message_id"`
	Timestamp       *admin.Number    `json:"timestamp"`
	Type            *string          `json:"type"`
	UserID          *string          `json:"user_id"`
	AppID           *string          `json:"app_id"`
	ClusterID       *string          `json:"cluster_id"`
}

// UnmarshalJSON also takes the empty array that a get shows for no properties.
func (b *propertiesBody) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		return nil
	}
	if data[0] != '{' {
		return admin.Invalidf("properties must be an object")
	}
	type fields propertiesBody
	return admin.DecodeJSON(data, (*fields)(b))
}

// shortProperty ties one of the properties that are short strings to its places.
type shortProperty struct {
	name  string
	flag  frame.PropertyFlags
	value *[]byte
	given *string
}

func shortProperties(p *frame.Properties, b *propertiesBody) []shortProperty {
	return []shortProperty{
		{"content_type", frame.HasContentType, &p.ContentType, b.ContentType},
		{"content_encoding", frame.HasContentEncoding, &p.ContentEncoding, b.ContentEncoding},
		{"correlation_id", frame.HasCorrelationID, &p.CorrelationID, b.CorrelationID},
		{"reply_to", frame.HasReplyTo, &p.ReplyTo, b.ReplyTo},
		{"expiration", frame.HasExpiration, &p.Expiration, b.Expiration},
		{"message_id", frame.HasMessageID, &p.MessageID, b.MessageID},
		{"type", frame.HasType, &p.Type, b.Type},
		{"user_id", frame.HasUserID, &p.UserID, b.UserID},
		{"app_id", frame.HasAppID, &p.AppID, b.AppID},
		{"cluster_id", frame.HasClusterID, &p.ClusterID, b.ClusterID},
	}
}

// maxProperties keeps a message's header within one frame of the size that clients ask for by default.
const maxProperties = 131072 - 20

func (b *propertiesBody) properties() (p frame.Properties, err error) {
	for _, short := range shortProperties(&p, b) {
		if short.given == nil {
			continue
		}
		if len(*short.given) > math.MaxUint8 {
			return p, admin.Invalidf("the property %s is longer than 255 bytes", short.name)
		}
		*short.value = []byte(*short.given)
		p.Present |= short.flag
	}
	if b.Headers != nil {
		p.Headers = frame.Table(*b.Headers)
		p.Present |= frame.HasHeaders
	}
	number := func(name string, given *admin.Number, flag frame.PropertyFlags, most admin.Number) uint64 {
		if given == nil {
			return 0
		}
		p.Present |= flag
		if *given < 0 || *given > most {
			err = admin.Invalidf("the property %s must be from 0 to %d", name, most)
		}
		return uint64(*given)
	}
	p.DeliveryMode = uint8(number("delivery_mode", b.DeliveryMode, frame.HasDeliveryMode, math.MaxUint8))
	p.Priority = uint8(number("priority", b.Priority, frame.HasPriority, math.MaxUint8))
	p.Timestamp = number("timestamp", b.Timestamp, frame.HasTimestamp, math.MaxInt64)
	if err == nil && len(p.Append(nil)) > maxProperties {
		err = admin.Invalidf("the properties take more than %d bytes", maxProperties)
	}
	return p, err
}

func writeProperties(e *encoder, p *frame.Properties) {
	for _, short := range shortProperties(p, &propertiesBody{}) {
		if p.Present&short.flag != 0 {
			e.text(short.name, string(*short.value))
		}
	}
	if p.Present&frame.HasDeliveryMode != 0 {
		e.int("delivery_mode", int(p.DeliveryMode))
	}
	if p.Present&frame.HasPriority != 0 {
		e.int("priority", int(p.Priority))
	}
	if p.Present&frame.HasTimestamp != 0 {
		e.int64("timestamp", int64(p.Timestamp))
	}
	if p.Present&frame.HasHeaders != 0 {
		e.table("headers", p.Headers)
	}
}
