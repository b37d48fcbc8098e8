// Package message says what a message is: how it is stored, what its properties mean to the broker,
// and how it is converted for a reader of another protocol. It does no I/O and reads no clock.
//
// Invariants:
//   - A message keeps the format in which it was published, in storage and between nodes.
//   - The broker reads every format through one view: properties as AMQP 0-9-1 encodes them.
//   - The bytes of a format that has a Codec never change. The broker's changes go into its annotations.
package message

import (
	"encoding/binary"
	"slices"

	"github.com/leveretmq/leveret/frame"
)

// Message is a message as it is stored.
type Message struct {
	// Format says how Properties and Body are encoded.
	Format               Format
	Exchange, RoutingKey []byte // each at most 255 bytes
	Properties, Body     []byte
	// Annotations is a field table of what the broker and its front ends know of the message. It never reaches a client as it is.
	Annotations []byte
}

// Clone returns a message that owns its bytes.
func (m *Message) Clone() (clone Message) {
	b := make([]byte, m.Size())
	m.Encode(b)
	clone.Decode(b)
	return clone
}

// Annotation returns one of the message's annotations.
func (m *Message) Annotation(name string) (frame.Value, bool) {
	return frame.Table(m.Annotations).Get(name)
}

var le = binary.LittleEndian

const messagePrefix = 11

// Size returns how many bytes Encode writes.
func (m *Message) Size() int {
	return messagePrefix + len(m.Exchange) + len(m.RoutingKey) + len(m.Annotations) + len(m.Properties) + len(m.Body)
}

// Encode writes the message as it is stored. That ends with the body, which b need not have room for.
func (m *Message) Encode(b []byte) {
	_ = b[messagePrefix-1]
	b[0], b[1], b[2] = byte(m.Format), byte(len(m.Exchange)), byte(len(m.RoutingKey))
	le.PutUint32(b[3:], uint32(len(m.Annotations)))
	le.PutUint32(b[7:], uint32(len(m.Properties)))
	b = b[messagePrefix:]
	if len(m.Exchange) > 0 {
		b = b[copy(b, m.Exchange):]
	}
	b = b[copy(b, m.RoutingKey):]
	if len(m.Annotations) > 0 {
		b = b[copy(b, m.Annotations):]
	}
	copy(b[copy(b, m.Properties):], m.Body)
}

// AppendTo appends the message as it is stored, behind its length.
func (m *Message) AppendTo(b []byte) []byte {
	size := m.Size()
	b = slices.Grow(binary.AppendUvarint(b, uint64(size)), size)
	m.Encode(b[len(b) : len(b)+size])
	return b[:len(b)+size]
}

// Decode borrows the bytes that AppendTo wrote after the length, and reports whether they are well formed.
func (m *Message) Decode(b []byte) bool {
	if len(b) < messagePrefix {
		return false
	}
	key := messagePrefix + int(b[1])
	annotations := key + int(b[2])
	properties := annotations + int(le.Uint32(b[3:]))
	body := properties + int(le.Uint32(b[7:]))
	if body > len(b) {
		return false
	}
	m.Format, m.Exchange, m.RoutingKey = Format(b[0]), b[messagePrefix:key:key], b[key:annotations:annotations]
	m.Annotations, m.Properties, m.Body = b[annotations:properties:properties], b[properties:body:body], b[body:]
	return true
}
