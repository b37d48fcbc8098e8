package target

import (
	"crypto/rand"
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Conn is a client connection that remembers why the broker closed it.
type Conn struct {
	*amqp.Connection
	t      testing.TB
	closed chan *amqp.Error
}

// Chan is a channel that remembers why the broker closed it. Its own methods
// fail the test that opened it, so each subtest opens its own.
type Chan struct {
	*amqp.Channel
	Conn       *Conn
	t          testing.TB
	closed     chan *amqp.Error
	confirming bool
}

// Dial connects to the broker under test.
func Dial(t testing.TB) *Conn {
	t.Helper()
	return DialURL(t, URL(t), amqp.Config{})
}

// DialURL connects to the broker at url.
func DialURL(t testing.TB, url string, config amqp.Config) *Conn {
	t.Helper()
	conn, err := amqp.DialConfig(url, config)
	Must(t, err)
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(Patience)) })
	return &Conn{Connection: conn, t: t, closed: conn.NotifyClose(make(chan *amqp.Error, 1))}
}

// Open returns a channel on a connection of its own.
func Open(t testing.TB) *Chan {
	t.Helper()
	return Dial(t).Open()
}

// Open opens another channel.
func (c *Conn) Open() *Chan {
	c.t.Helper()
	ch, err := c.Channel()
	Must(c.t, err)
	return &Chan{Channel: ch, Conn: c, t: c.t, closed: ch.NotifyClose(make(chan *amqp.Error, 1))}
}

// ExpectClose waits for the broker to close the connection with exactly this
// reply code and text.
func (c *Conn) ExpectClose(code int, text string) {
	c.t.Helper()
	expectReply(c.t, Receive(c.t, c.closed), code, text)
}

// ExpectClose waits for the broker to close the channel with exactly this
// reply code and text, and checks that the connection lives on.
func (c *Chan) ExpectClose(code int, text string) {
	c.t.Helper()
	expectReply(c.t, c.CloseReason(), code, text)
}

// CloseReason waits for the broker to close the channel, checks that the
// connection lives on, and returns the broker's reason.
func (c *Chan) CloseReason() *amqp.Error {
	c.t.Helper()
	reason := Receive(c.t, c.closed)
	if _, err := c.Conn.Channel(); err != nil {
		c.t.Fatalf("%v closed the connection, want only the channel closed", reason)
	}
	return reason
}

func expectReply(t testing.TB, got *amqp.Error, code int, text string) {
	t.Helper()
	if got.Code != code || got.Reason != text {
		t.Fatalf("closed with\n     %d %q\nwant %d %q", got.Code, got.Reason, code, text)
	}
}

// Vhost returns the name of the virtual host under test, which reply texts quote.
func Vhost(t testing.TB) string {
	t.Helper()
	uri, err := amqp.ParseURI(URL(t))
	Must(t, err)
	return uri.Vhost
}

// Name returns a name that nothing else uses. A queue or exchange of that name
// is deleted when the test ends.
func Name(t testing.TB) string {
	t.Helper()
	return Claim(t, "test-"+rand.Text()[:12])
}

// Claim returns name, and deletes the queue or exchange of that name when the
// test ends. A broker started by the test is discarded whole instead.
func Claim(t testing.TB, name string) string {
	t.Helper()
	if url := os.Getenv(URLVariable); url != "" {
		t.Cleanup(func() { remove(url, name) })
	}
	return name
}

// remove is best effort: the queue may be exclusive to a connection that has
// yet to close, and then goes with it.
func remove(url, name string) {
	conn, err := amqp.Dial(url)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	if ch, err := conn.Channel(); err == nil {
		_ = ch.ExchangeDelete(name, false, false)
		_, _ = ch.QueueDelete(name, false, false, false)
	}
}
