// Package rawamqp is an AMQP 0-9-1 client for tests that send what no real
// client would, or that check the exact frames of a reply.
//
// It shares no code with the broker's codec, so that a mistake in one cannot
// hide the same mistake in the other.
package rawamqp

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// ProtocolHeader opens an AMQP 0-9-1 connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// Frame types.
const (
	TypeMethod    uint8 = 1
	TypeHeader    uint8 = 2
	TypeBody      uint8 = 3
	TypeHeartbeat uint8 = 8
)

// Overhead is the size of a frame without its payload.
const Overhead = 8

const frameEnd uint8 = 0xCE

// Long is a string with a 32-bit length.
type Long string

// Encode concatenates values in wire form: a string is a short string, a
// []byte is copied as it is, and a sized number is big-endian.
func Encode(values ...any) []byte {
	var out []byte
	for _, value := range values {
		switch v := value.(type) {
		case string:
			out = append(append(out, uint8(len(v))), v...)
		case Long:
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(v))), v...)
		case []byte:
			out = append(out, v...)
		default:
			var err error
			if out, err = binary.Append(out, binary.BigEndian, v); err != nil {
				panic(fmt.Sprintf("rawamqp: cannot encode %T", v))
			}
		}
	}
	return out
}

// Field encodes one entry of a field table.
func Field(key string, kind byte, value ...any) []byte {
	return Encode(key, kind, Encode(value...))
}

// Table encodes a field table or array from its encoded entries.
func Table(entries ...[]byte) []byte {
	return Encode(Long(slices.Concat(entries...)))
}

// Frame encodes a frame of any type.
func Frame(kind uint8, channel uint16, payload ...any) []byte {
	return Encode(kind, channel, Long(Encode(payload...)), frameEnd)
}

// Method encodes a method frame.
func Method(channel uint16, id ID, args ...any) []byte {
	return Frame(TypeMethod, channel, id, Encode(args...))
}

// NoProperties is the property list of a message that has none.
var NoProperties = []byte{0, 0}

// Headers returns a property list that holds only this encoded headers table.
func Headers(table []byte) []byte { return Encode(uint16(1<<13), table) }

// Header encodes a content header frame of the basic class.
func Header(channel uint16, bodySize uint64, properties []byte) []byte {
	return Frame(TypeHeader, channel, uint16(60), uint16(0), bodySize, properties)
}

// Body encodes a content body frame.
func Body(channel uint16, body string) []byte { return Frame(TypeBody, channel, []byte(body)) }

// Heartbeat encodes a heartbeat frame.
func Heartbeat() []byte { return Frame(TypeHeartbeat, 0) }
