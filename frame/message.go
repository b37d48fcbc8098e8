package frame

import (
	"encoding/binary"
	"slices"
)

// The functions here handle the three frames of a message in one pass, which
// takes half the time of handling them one by one.

// NextPublish parses the message that starts buf, if that is a sound
// basic.publish, content header and at most one body frame, all of one channel.
// It returns the bytes used. If buf ends too soon to tell, it returns how many
// it needs instead. For anything else it returns neither: take that frame by frame.
func NextPublish(buf []byte, channel uint16, frameMax uint32, m *BasicPublish) (properties, body []byte, used, need int) {
	const (
		exchangeAt = prefixSize + 4 + 2
		leastSize  = 4 + 2 + 1 + 1 + 1
	)
	size, end := payloadOf(buf, TypeMethod, channel, frameMax)
	if size < leastSize || MethodID(binary.BigEndian.Uint32(buf[prefixSize:])) != IDBasicPublish {
		return nil, nil, 0, 0
	}
	keyAt := exchangeAt + 1 + int(buf[exchangeAt])
	bitsAt := prefixSize + size - 1
	if keyAt >= bitsAt || keyAt+1+int(buf[keyAt]) != bitsAt {
		return nil, nil, 0, 0
	}
	m.Exchange, m.RoutingKey = buf[exchangeAt+1:keyAt:keyAt], buf[keyAt+1:bitsAt:bitsAt]
	m.Mandatory, m.Immediate = buf[bitsAt]&1 != 0, buf[bitsAt]&2 != 0

	used = end
	buf = buf[end:]
	size, end = payloadOf(buf, TypeHeader, channel, frameMax)
	if size < headerFixedSize+2 {
		return nil, nil, 0, needed(used, end, len(buf))
	}
	bodySize := binary.BigEndian.Uint64(buf[prefixSize+4:])
	if binary.BigEndian.Uint16(buf[prefixSize:]) != classBasic || bodySize > uint64(frameMax) {
		return nil, nil, 0, 0
	}
	properties = buf[prefixSize+headerFixedSize : end-1 : end-1]
	used += end
	buf = buf[end:]
	if bodySize == 0 {
		return properties, nil, used, 0
	}
	size, end = payloadOf(buf, TypeBody, channel, frameMax)
	if size != int(bodySize) {
		return nil, nil, 0, needed(used, end, len(buf))
	}
	return properties, buf[prefixSize : end-1 : end-1], used + end, 0
}

// payloadOf returns the payload size and the end of the frame that starts buf.
// The size is -1 unless that is whole, sound and as expected; the end is then beyond buf if more bytes could help.
func payloadOf(buf []byte, t Type, channel uint16, frameMax uint32) (size, end int) {
	if len(buf) < Overhead {
		return -1, Overhead
	}
	prefix := binary.BigEndian.Uint64(buf) >> 8
	size = int(uint32(prefix))
	if prefix>>32 != uint64(t)<<16|uint64(channel) || size > int(frameMax) {
		return -1, 0
	}
	end = size + Overhead
	if end > len(buf) || buf[end-1] != endMarker {
		return -1, end
	}
	return size, end
}

func needed(used, end, have int) int {
	if end <= have {
		return 0
	}
	return used + end
}

// AppendMessage appends the method, its content header and its body, which must fit one frame.
// The method's strings must be at most 255 bytes.
func (m *BasicDeliver) AppendMessage(dst []byte, channel uint16, properties, body []byte) []byte {
	methodSize := 4 + 1 + len(m.ConsumerTag) + 8 + 1 + 1 + len(m.Exchange) + 1 + len(m.RoutingKey)
	headerSize := headerFixedSize + len(properties)
	start, size := len(dst), methodSize+headerSize+len(body)+3*Overhead
	if cap(dst)-start < size {
		dst = slices.Grow(dst, size)
	}
	b := dst[start : start+size]

	putPrefix(b, TypeMethod, channel, methodSize)
	binary.BigEndian.PutUint32(b[prefixSize:], uint32(IDBasicDeliver))
	b[prefixSize+4] = byte(len(m.ConsumerTag))
	at := prefixSize + 5 + copy(b[prefixSize+5:], m.ConsumerTag)
	binary.BigEndian.PutUint64(b[at:], m.DeliveryTag)
	b[at+8], b[at+9] = bit(m.Redelivered, 0), byte(len(m.Exchange))
	at += 10
	if len(m.Exchange) > 0 {
		at += copy(b[at:], m.Exchange)
	}
	b[at] = byte(len(m.RoutingKey))
	at += 1 + copy(b[at+1:], m.RoutingKey)
	b[at] = endMarker
	b = b[at+1:]

	putPrefix(b, TypeHeader, channel, headerSize)
	binary.BigEndian.PutUint32(b[prefixSize:], classBasic<<16)
	binary.BigEndian.PutUint64(b[prefixSize+4:], uint64(len(body)))
	at = prefixSize + headerFixedSize + copy(b[prefixSize+headerFixedSize:], properties)
	b[at] = endMarker
	b = b[at+1:]
	if len(body) == 0 {
		return dst[:start+size-Overhead]
	}

	putPrefix(b, TypeBody, channel, len(body))
	b[prefixSize+copy(b[prefixSize:], body)] = endMarker
	return dst[:start+size]
}

// putPrefix also overwrites the byte after the prefix.
func putPrefix(b []byte, t Type, channel uint16, size int) {
	binary.BigEndian.PutUint64(b, uint64(t)<<56|uint64(channel)<<40|uint64(size)<<8)
}
