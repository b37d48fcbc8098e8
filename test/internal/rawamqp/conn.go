package rawamqp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/target"
)

// Conn is a socket to a broker. Its methods fail the test on any surprise.
type Conn struct {
	t        testing.TB
	uri      amqp.URI
	socket   net.Conn
	in       *bufio.Reader
	frameMax uint32
}

// Usual is what a client accepts from the broker's offer, less heartbeats.
var Usual = Tuning{ChannelMax: 2047, FrameMax: 131072}

// Connect opens a socket to the broker at url and sends nothing.
func Connect(t testing.TB, url string) *Conn {
	t.Helper()
	uri, err := amqp.ParseURI(url)
	target.Must(t, err)
	socket, err := net.Dial("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	target.Must(t, err)
	c := &Conn{t: t, uri: uri, socket: socket, in: bufio.NewReader(socket), frameMax: Usual.FrameMax}
	t.Cleanup(c.HangUp)
	return c
}

// Dial logs in to the broker under test and opens channel 1.
func Dial(t testing.TB) *Conn {
	t.Helper()
	return Connect(t, target.URL(t)).Handshake(Usual)
}

// Greet sends the protocol header and reads connection.start.
func (c *Conn) Greet() *Conn {
	c.t.Helper()
	c.Call([]byte(ProtocolHeader), 0, ConnectionStart)
	return c
}

// LogIn greets the broker, gives the URL's login and returns the offered tuning.
func (c *Conn) LogIn(capabilities ...string) (offer Tuning) {
	c.t.Helper()
	login := StartOk("PLAIN", "\x00"+c.uri.Username+"\x00"+c.uri.Password, capabilities...)
	_, err := binary.Decode(c.Greet().Call(login, 0, ConnectionTune), binary.BigEndian, &offer)
	target.Must(c.t, err)
	return offer
}

// Handshake logs in, opens the URL's virtual host and opens channel 1.
func (c *Conn) Handshake(tuning Tuning, capabilities ...string) *Conn {
	c.t.Helper()
	c.LogIn(capabilities...)
	c.frameMax = tuning.FrameMax
	c.Call(Encode(TuneOk(tuning), OpenVhost(c.uri.Vhost)), 0, ConnectionOpenOk)
	c.Call(OpenChannel(1), 1, ChannelOpenOk)
	return c
}

// Send writes the frames in one piece.
func (c *Conn) Send(frames ...[]byte) {
	c.t.Helper()
	target.Must(c.t, c.TrySend(frames...))
}

// TrySend is Send for a connection that the broker may have dropped.
func (c *Conn) TrySend(frames ...[]byte) error {
	_ = c.socket.SetWriteDeadline(time.Now().Add(target.Patience))
	_, err := c.socket.Write(slices.Concat(frames...))
	return err
}

// Call sends a request and returns the arguments of the expected reply.
func (c *Conn) Call(request []byte, channel uint16, reply ID) []byte {
	c.t.Helper()
	c.Send(request)
	return c.Expect(channel, reply)
}

// Sync proves that the channel is open, that the broker has read everything
// sent so far, and that it sent nothing else in the meantime.
func (c *Conn) Sync(channel uint16) {
	c.t.Helper()
	c.Call(Qos(channel), channel, BasicQosOk)
}

// HangUp closes the socket without a word.
func (c *Conn) HangUp() { _ = c.socket.Close() }

// Next returns the next frame, which must be well formed and within frame_max.
// It returns false once the broker has hung up.
func (c *Conn) Next() (Received, bool) {
	c.t.Helper()
	head, ok := c.read(Overhead - 1)
	if !ok {
		return Received{}, false
	}
	size := binary.BigEndian.Uint32(head[3:])
	if size > c.frameMax-Overhead {
		c.t.Fatalf("frame %q exceeds frame_max %d", head, c.frameMax)
	}
	rest, ok := c.read(int(size) + 1)
	if !ok || rest[size] != frameEnd {
		c.t.Fatalf("frame %q lacks its end marker", head)
	}
	return Received{Type: head[0], Channel: binary.BigEndian.Uint16(head[1:]), Payload: rest[:size]}, true
}

// Rest returns what the broker sends before it hangs up, up to 1 KiB.
func (c *Conn) Rest() string {
	c.t.Helper()
	rest, hasMore := c.read(1024)
	if hasMore {
		c.t.Fatalf("got %q, want a hang-up", rest)
	}
	return string(rest)
}

func (c *Conn) read(n int) ([]byte, bool) {
	c.t.Helper()
	_ = c.socket.SetReadDeadline(time.Now().Add(target.Patience))
	buf := make([]byte, n)
	n, err := io.ReadFull(c.in, buf)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the broker neither answered nor hung up")
	}
	return buf[:n], err == nil
}

// Received is a frame from the broker.
type Received struct {
	Type    uint8
	Channel uint16
	Payload []byte
}

// ID returns the method of a method frame, and otherwise zero.
func (r Received) ID() ID {
	if r.Type != TypeMethod {
		return 0
	}
	return ID(binary.BigEndian.Uint32(r.Payload))
}

// Args returns the encoded arguments of a method frame.
func (r Received) Args() []byte { return r.Payload[4:] }

func (r Received) String() string {
	return fmt.Sprintf("frame type %d, method %v, on channel %d: %.300q", r.Type, r.ID(), r.Channel, r.Payload)
}
