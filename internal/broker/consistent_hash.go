package broker

import (
	"encoding/binary"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/message"
)

// parseHashed returns the function that picks what a consistent-hash exchange
// hashes, or nil for the routing key. The function may append to the buffer that it is given.
func parseHashed(arguments frame.Table) (func(*message.Publishing, []byte) []byte, error) {
	header, byHeader := arguments.Get("hash-header")
	property, byProperty := arguments.Get("hash-property")
	switch {
	case byHeader && byProperty:
		return nil, amqperr.Preconditionf("hash-header and hash-property are mutually exclusive")
	case byHeader:
		name := string(header.Data)
		return func(p *message.Publishing, buf []byte) []byte {
			value, _ := p.Decoded.Headers.Get(name)
			return append(buf, value.Data...)
		}, nil
	case !byProperty:
		return nil, nil
	}
	switch string(property.Data) {
	case "correlation_id":
		return func(p *message.Publishing, buf []byte) []byte { return append(buf, p.Decoded.CorrelationID...) }, nil
	case "message_id":
		return func(p *message.Publishing, buf []byte) []byte { return append(buf, p.Decoded.MessageID...) }, nil
	case "timestamp":
		return func(p *message.Publishing, buf []byte) []byte {
			return binary.BigEndian.AppendUint64(buf, p.Decoded.Timestamp)
		}, nil
	}
	return nil, amqperr.Preconditionf("Unsupported property: %s", property.Data)
}
