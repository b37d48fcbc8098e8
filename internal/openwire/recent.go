package openwire

import (
	"bytes"
	"strconv"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// The messages of one read nearly always share a destination and a producer, so what follows from those is kept.

// lastAddress remembers the last destination that had an address.
type lastAddress struct {
	destination   codec.Destination
	exchange, key []byte
}

// of is targetAddress. Its results are valid until the next call.
func (a *lastAddress) of(d codec.Destination) (exchange, key []byte, err error) {
	if a.key == nil || d.Type != a.destination.Type || !bytes.Equal(d.Name, a.destination.Name) {
		a.exchange, a.key, err = targetAddress(a.key[:0], d)
		if err == nil {
			a.destination = codec.Destination{Type: d.Type, Name: append(a.destination.Name[:0], d.Name...)}
		}
	}
	return a.exchange, a.key, err
}

// idText writes message ids as programs see them.
type idText struct {
	buf            []byte
	session, value int64
	// The connection's id ends at connectionEnd in buf, and the producer's at producerEnd.
	connectionEnd, producerEnd int
}

// text is valid until the next call.
func (t *idText) text(id *codec.MessageID) []byte {
	p := &id.Producer
	if t.buf == nil || p.Session != t.session || p.Value != t.value || !bytes.Equal(p.Connection, t.buf[:t.connectionEnd]) {
		t.buf = append(append(t.buf[:0], p.Connection...), ':')
		t.buf = append(strconv.AppendInt(t.buf, p.Session, 10), ':')
		t.buf = append(strconv.AppendInt(t.buf, p.Value, 10), ':')
		t.session, t.value, t.connectionEnd, t.producerEnd = p.Session, p.Value, len(p.Connection), len(t.buf)
	}
	t.buf = strconv.AppendInt(t.buf[:t.producerEnd], id.Sequence, 10)
	return t.buf
}
