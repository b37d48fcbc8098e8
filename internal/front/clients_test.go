package front_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/openwire/codec"
)

// client is what the tests need of each real protocol. Errors have the broker's text.
type client interface {
	login(user, password string) error
	// publish sends a persistent message to a topic, and waits until it is stored.
	publish(topic string) error
	consume(queue string) error
	// closeReason waits for the broker to end the connection.
	closeReason() string
}

// protocol makes clients.
type protocol struct {
	name, noun string
	address    func(*fixture) string
	client     func(net.Conn) client
}

var protocols = []protocol{
	{"AMQP", "a connection", func(f *fixture) string { return f.Address }, func(s net.Conn) client { return &amqpClient{socket: s} }},
	{"STOMP", "a STOMP connection", func(f *fixture) string { return f.STOMPAddress }, func(s net.Conn) client { return &stompClient{s, bufio.NewReader(s)} }},
	{"OpenWire", "an OpenWire connection", func(f *fixture) string { return f.OpenWireAddress }, func(s net.Conn) client { return &jmsClient{socket: s} }},
}

func eachProtocol(t *testing.T, test func(*testing.T, *fixture, protocol)) {
	t.Parallel()
	for _, p := range protocols {
		t.Run(p.name, func(t *testing.T) { test(t, start(t), p) })
	}
}

func (p protocol) dial(f *fixture) client { return p.client(dial(f.t, p.address(f))) }

func (p protocol) connect(f *fixture, user, password string) client {
	f.t.Helper()
	c := p.dial(f)
	must(f.t, c.login(user, password))
	return c
}

type amqpClient struct {
	socket net.Conn
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (c *amqpClient) login(user, password string) (err error) {
	c.conn, err = amqp.Open(c.socket, amqp.Config{Vhost: "/", SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}})
	if err == nil {
		c.closed = c.conn.NotifyClose(make(chan *amqp.Error, 1))
	}
	return err
}

func (c *amqpClient) publish(topic string) error {
	ch, err := c.conn.Channel()
	if err != nil {
		return err
	}
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	if err := ch.Confirm(false); err != nil {
		return err
	}
	confirm, err := ch.PublishWithDeferredConfirm("amq.topic", topic, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
	if err != nil || confirm.Wait() {
		return err
	}
	if ch.IsClosed() {
		return <-closed
	}
	return errors.New("nacked")
}

func (c *amqpClient) consume(queue string) error {
	ch, err := c.conn.Channel()
	if err == nil {
		_, err = ch.Consume(queue, "", false, false, false, false, nil)
	}
	return err
}

func (c *amqpClient) closeReason() string { return fmt.Sprint(<-c.closed) }

type stompClient struct {
	socket net.Conn
	in     *bufio.Reader
}

func (c *stompClient) ask(want string, lines ...string) error {
	if _, err := io.WriteString(c.socket, strings.Join(lines, "\n")+"\nreceipt:r\n\n\x00"); err != nil {
		return err
	}
	got, err := c.in.ReadString(0)
	if err == nil && !strings.HasPrefix(strings.TrimSpace(got), want) {
		err = errors.New(got)
	}
	return err
}

func (c *stompClient) login(user, password string) error {
	return c.ask("CONNECTED", "CONNECT", "accept-version:1.2", "login:"+user, "passcode:"+password)
}

func (c *stompClient) publish(topic string) error {
	return c.ask("RECEIPT", "SEND", "destination:/topic/"+topic, "persistent:true")
}

func (c *stompClient) consume(queue string) error {
	return c.ask("RECEIPT", "SUBSCRIBE", "destination:/amq/queue/"+queue, "id:"+queue)
}

func (c *stompClient) closeReason() string {
	rest, err := io.ReadAll(c.in)
	return fmt.Sprint(string(rest), err)
}

type jmsClient struct {
	socket   net.Conn
	commands int32
}

func (c *jmsClient) id(n int64) codec.ID {
	return codec.ID{Connection: []byte("ID:" + c.socket.LocalAddr().String()), Session: 1, Value: n}
}

func (c *jmsClient) tell(t codec.Type, command codec.Command) error {
	c.commands++
	header := codec.Header{Type: t, ID: c.commands, ResponseRequired: t != codec.TypeWireFormatInfo}
	_, err := c.socket.Write(new(codec.Codec).Append(nil, header, command))
	return err
}

// outcome reads up to the next response or exception.
func (c *jmsClient) outcome() error {
	for {
		frame := make([]byte, codec.PrefixSize)
		if _, err := io.ReadFull(c.socket, frame); err != nil {
			return err
		}
		frame = append(frame, make([]byte, codec.FrameSize(frame)-codec.PrefixSize)...)
		if _, err := io.ReadFull(c.socket, frame[codec.PrefixSize:]); err != nil {
			return err
		}
		h, fields, err := codec.Split(frame)
		if err != nil {
			return err
		}
		command := codec.New(h.Type)
		if err := new(codec.Codec).Decode(fields, command); err != nil {
			return err
		}
		switch m := command.(type) {
		case *codec.Response:
			return nil
		case *codec.ExceptionResponse:
			return errors.New(string(m.Exception.Message))
		case *codec.ConnectionError:
			return errors.New(string(m.Exception.Message))
		}
	}
}

func (c *jmsClient) ask(t codec.Type, command codec.Command) error {
	if err := c.tell(t, command); err != nil {
		return err
	}
	return c.outcome()
}

func (c *jmsClient) login(user, password string) error {
	if err := c.tell(codec.TypeWireFormatInfo, &codec.WireFormatInfo{Version: codec.Version}); err != nil {
		return err
	}
	return c.ask(codec.TypeConnectionInfo, &codec.ConnectionInfo{
		Connection: codec.ID{Connection: c.id(0).Connection}, User: []byte(user), Password: []byte(password),
	})
}

func (c *jmsClient) publish(topic string) error {
	if err := c.ask(codec.TypeProducerInfo, &codec.ProducerInfo{Producer: c.id(1)}); err != nil {
		return err
	}
	return c.ask(codec.TypeBytesMessage, &codec.Message{
		Producer: c.id(1), ID: codec.MessageID{Producer: c.id(1), Sequence: int64(c.commands)},
		Destination: codec.Destination{Type: codec.TypeTopic, Name: []byte(topic)}, Persistent: true,
	})
}

func (c *jmsClient) consume(queue string) error {
	from := codec.Destination{Type: codec.TypeQueue, Name: []byte(queue)}
	return c.ask(codec.TypeConsumerInfo, &codec.ConsumerInfo{Consumer: c.id(int64(c.commands)), Destination: from})
}

func (c *jmsClient) closeReason() string {
	reason := c.outcome()
	_, err := io.Copy(io.Discard, c.socket)
	return fmt.Sprint(reason, err)
}
