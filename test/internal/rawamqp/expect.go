package rawamqp

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/leveretmq/leveret/test/internal/target"
)

// Close holds the arguments of connection.close or channel.close.
type Close struct {
	Code  uint16
	Text  string
	Cause ID
}

// Read returns the next frame that is not a heartbeat.
func (c *Conn) Read() Received {
	c.t.Helper()
	for {
		frame, ok := c.Next()
		if !ok {
			c.t.Fatal("the broker hung up")
		}
		if frame.Type != TypeHeartbeat {
			return frame
		}
	}
}

// Expect reads this method on this channel and returns its arguments.
func (c *Conn) Expect(channel uint16, id ID) []byte {
	c.t.Helper()
	frame := c.Read()
	if frame.Channel != channel || frame.ID() != id {
		c.t.Fatalf("got %v, want method %v on channel %d", frame, id, channel)
	}
	return frame.Args()
}

// ExpectArgs reads this method on this channel, with exactly these arguments.
func (c *Conn) ExpectArgs(channel uint16, id ID, args ...any) {
	c.t.Helper()
	if got, want := c.Expect(channel, id), Encode(args...); !bytes.Equal(got, want) {
		c.t.Fatalf("method %v has arguments %q, want %q", id, got, want)
	}
}

// ReadClose reads a close of this channel, or of the connection for channel 0.
func (c *Conn) ReadClose(channel uint16) Close {
	c.t.Helper()
	id := ChannelClose
	if channel == 0 {
		id = ConnectionClose
	}
	args := c.Expect(channel, id)
	if len(args) < 7 || len(args) != 7+int(args[2]) {
		c.t.Fatalf("malformed close %q", args)
	}
	end := len(args) - 4
	return Close{binary.BigEndian.Uint16(args), string(args[3:end]), ID(binary.BigEndian.Uint32(args[end:]))}
}

// ExpectClose is ReadClose for a close whose every argument is known.
func (c *Conn) ExpectClose(channel, code uint16, text string, cause ID) {
	c.t.Helper()
	if got, want := c.ReadClose(channel), (Close{code, text, cause}); got != want {
		c.t.Fatalf("closed with\n     %+v\nwant %+v", got, want)
	}
}

// ExpectHangUp waits for the broker to hang up. It answers a connection.close
// and ignores heartbeats; any other frame fails the test.
func (c *Conn) ExpectHangUp() {
	c.t.Helper()
	for frame, ok := c.Next(); ok; frame, ok = c.Next() {
		switch {
		case frame.ID() == ConnectionClose:
			_ = c.TrySend(Method(0, ConnectionCloseOk))
		case frame.Type != TypeHeartbeat:
			c.t.Fatalf("got %v, want a hang-up", frame)
		}
	}
}

// ReadContent reads a content header and its body.
func (c *Conn) ReadContent() (properties []byte, body string) {
	c.t.Helper()
	var buf bytes.Buffer
	properties = c.CopyContent(&buf)
	return properties, buf.String()
}

// CopyContent reads a content header, and copies its body to w.
func (c *Conn) CopyContent(w io.Writer) (properties []byte) {
	c.t.Helper()
	header := c.Read()
	if header.Type != TypeHeader {
		c.t.Fatalf("got %v, want a content header", header)
	}
	for left := binary.BigEndian.Uint64(header.Payload[4:]); left > 0; {
		part := c.Read()
		if part.Type != TypeBody || part.Channel != header.Channel || uint64(len(part.Payload)) > left {
			c.t.Fatalf("got %v, want up to %d bytes of body", part, left)
		}
		_, err := w.Write(part.Payload)
		target.Must(c.t, err)
		left -= uint64(len(part.Payload))
	}
	return header.Payload[12:]
}
