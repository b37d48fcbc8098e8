package frame

import (
	"encoding/binary"
	"fmt"
)

// MethodID names a method: its class in the high 16 bits, its index in the low.
type MethodID uint32

// String returns the name as RabbitMQ spells it, such as "basic.get_ok", or the
// two numbers if the method is unknown.
func (id MethodID) String() string {
	if name, ok := methodNames[id]; ok {
		return name
	}
	return fmt.Sprintf("%d.%d", uint16(id>>16), uint16(id))
}

// Known reports whether the protocol has such a method.
func (id MethodID) Known() bool {
	_, ok := methodNames[id]
	return ok
}

// SplitMethod splits the payload of a method frame. args borrows payload and
// goes to the Decode of the struct that id names. The id may be unknown.
func SplitMethod(payload []byte) (id MethodID, args []byte, err error) {
	if len(payload) < 4 {
		return 0, nil, ErrMalformed
	}
	return MethodID(binary.BigEndian.Uint32(payload)), payload[4:len(payload):len(payload)], nil
}

// beginMethod starts a method frame, whose size endMethod fills in.
func beginMethod(dst []byte, channel uint16, id MethodID) []byte {
	return append(dst, byte(TypeMethod), byte(channel>>8), byte(channel), 0, 0, 0, 0,
		byte(id>>24), byte(id>>16), byte(id>>8), byte(id))
}

// endMethod completes the frame that begins at dst[start].
func endMethod(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start+3:], uint32(len(dst)-start-prefixSize))
	return append(dst, endMarker)
}
