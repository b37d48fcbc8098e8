package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// ProtocolHeader is the first thing that a client sends.
	ProtocolHeader = "AMQP\x00\x00\x09\x01"
	// Overhead is the size of a frame beyond its payload.
	Overhead = prefixSize + 1
	// MinFrameMax is the smallest frame limit that the specification allows.
	MinFrameMax = 4096

	prefixSize = 7 // type, channel and payload size
	endMarker  = 0xCE
	classBasic = 60 // the only class that carries content
)

// ErrMalformed reports bytes that are missing, left over or of an unknown kind.
var ErrMalformed = errors.New("frame: malformed encoding")

// Type says what a frame's payload holds.
type Type uint8

// The frame types.
const (
	TypeMethod    Type = 1
	TypeHeader    Type = 2
	TypeBody      Type = 3
	TypeHeartbeat Type = 8
)

// Frame is one frame without its envelope.
type Frame struct {
	Type    Type
	Channel uint16
	Payload []byte
}

// TooLargeError reports a frame that exceeds the negotiated limit.
type TooLargeError struct {
	Size uint32 // the payload size that the frame declares
	Max  uint32 // the payload size that the limit allows: frameMax - Overhead
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("frame: payload of %d bytes exceeds the limit of %d", e.Size, e.Max)
}

// EndMarkerError reports a frame whose last byte is not 0xCE.
type EndMarkerError struct{ Marker byte }

func (e *EndMarkerError) Error() string {
	return fmt.Sprintf("frame: invalid end marker 0x%02X", e.Marker)
}

// Next parses the frame that starts buf and reports the bytes used, or 0 if it
// needs more or fails. f.Payload borrows buf. It does not judge f.Type.
//
// A frameMax of 0 means no limit. Like RabbitMQ, Next tolerates a payload of up
// to frameMax bytes, because some clients forget to subtract Overhead. It refuses
// a larger one as soon as its size is known, with a *TooLargeError and f.Type and
// f.Channel set. With an *EndMarkerError, all of f is set.
func Next(buf []byte, frameMax uint32) (f Frame, n int, err error) {
	if len(buf) < prefixSize {
		return Frame{}, 0, nil
	}
	f = Frame{Type: Type(buf[0]), Channel: binary.BigEndian.Uint16(buf[1:])}
	size := binary.BigEndian.Uint32(buf[3:])
	if size > frameMax && frameMax != 0 {
		return f, 0, &TooLargeError{Size: size, Max: max(frameMax, Overhead) - Overhead}
	}
	end := prefixSize + uint64(size)
	if end >= uint64(len(buf)) {
		return Frame{}, 0, nil
	}
	f.Payload = buf[prefixSize:end:end]
	if buf[end] != endMarker {
		return f, 0, &EndMarkerError{Marker: buf[end]}
	}
	return f, int(end) + 1, nil
}

// Size returns the whole size that the frame at the start of buf declares, or 0
// if fewer than 7 bytes are there. Trust it only after Next has accepted it.
func Size(buf []byte) int {
	if len(buf) < prefixSize {
		return 0
	}
	return int(binary.BigEndian.Uint32(buf[3:])) + Overhead
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(dst, byte(TypeHeartbeat), 0, 0, 0, 0, 0, 0, endMarker)
}

// headerFixedSize covers a content header's class, weight and body size.
const headerFixedSize = 12

// AppendHeader appends a content header frame of the basic class. properties is
// the flag word and the values, as from DecodeHeader or Properties.Append.
func AppendHeader(dst []byte, channel uint16, bodySize uint64, properties []byte) []byte {
	dst = appendPrefix(dst, TypeHeader, channel, headerFixedSize+len(properties))
	dst = binary.BigEndian.AppendUint32(dst, classBasic<<16)
	dst = binary.BigEndian.AppendUint64(dst, bodySize)
	return append(append(dst, properties...), endMarker)
}

// DecodeHeader splits the payload of a content header frame. properties borrows
// payload and is checked only for its flag word; Properties.Decode reads it.
func DecodeHeader(payload []byte) (class uint16, bodySize uint64, properties []byte, err error) {
	if len(payload) < headerFixedSize+2 {
		return 0, 0, nil, ErrMalformed
	}
	return binary.BigEndian.Uint16(payload), binary.BigEndian.Uint64(payload[4:]), payload[headerFixedSize:len(payload):len(payload)], nil
}

// AppendBody appends body as frames of at most frameMax bytes each, Overhead
// included, and nothing for an empty body. A frameMax of 0 means no limit, as
// does any other that leaves no room for a payload.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax uint32) []byte {
	for len(body) > 0 {
		n := len(body)
		if frameMax > Overhead && uint64(n) > uint64(frameMax-Overhead) {
			n = int(frameMax - Overhead)
		}
		dst = appendPrefix(dst, TypeBody, channel, n)
		dst = append(append(dst, body[:n]...), endMarker)
		body = body[n:]
	}
	return dst
}

func appendPrefix(dst []byte, t Type, channel uint16, size int) []byte {
	return append(dst, byte(t), byte(channel>>8), byte(channel), byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}
