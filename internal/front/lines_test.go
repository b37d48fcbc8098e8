package front_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/netio"
)

// lineServer is a whole front end, for a protocol of one command to a line.
type lineServer struct {
	*front.Server
	fixture          *fixture
	address          string
	handshakeTimeout time.Duration

	// A job tells of its start, and then waits for finishJobs.
	started    chan struct{}
	finish     chan struct{}
	finishJobs func()
	floods     atomic.Int64
}

func (f *fixture) serveLines(handshakeTimeout time.Duration) *lineServer {
	s := &lineServer{fixture: f, handshakeTimeout: handshakeTimeout, started: make(chan struct{}, 1), finish: make(chan struct{})}
	s.Server = front.NewServer(front.Options{Broker: f.Broker, Loops: 1, Logger: f.log, Noun: "a line connection", UncleanClose: errors.New("no goodbye")})
	s.finishJobs = sync.OnceFunc(func() { close(s.finish) })
	f.t.Cleanup(s.finishJobs)
	s.address = f.Serve(f.t, s)
	return s
}

func (s *lineServer) Accept(conn *netio.Conn) netio.Handler {
	c := &lineConn{server: s}
	c.replies.Open(&c.Conn, func(name string, err error) { c.say(name, err) })
	return c.Open(s.Server, conn, c, s.handshakeTimeout)
}

func (s *lineServer) job() {
	s.started <- struct{}{}
	<-s.finish
}

type lineConn struct {
	front.Conn
	server  *lineServer
	replies front.Replies[string]
	session *broker.Session
	sources []*endless
}

func (c *lineConn) say(words ...any) { c.Net.Commit(fmt.Appendln(c.Net.Buffer(), words...)) }

func (c *lineConn) BatchDone(error) {}
func (c *lineConn) SendHeartbeat()  { c.say("beat") }
func (c *lineConn) Wake()           {}

func (c *lineConn) CloseWith(reason error) {
	c.say("bye", reason)
	c.Close()
}

func (c *lineConn) Release() {
	if c.session != nil {
		c.session.Close(c.Worker)
	}
}

func (c *lineConn) Parse(data []byte) (used, need int) {
	for c.Reading() {
		line, _, whole := bytes.Cut(data[used:], []byte("\n"))
		if !whole {
			return used, len(line) + 1
		}
		words := strings.Fields(string(line))
		if words[0] == "publish" && c.PublishMustWait() {
			break
		}
		c.handle(words[0], words[1:])
		used += len(line) + 1
	}
	return used, 1
}

// floodSize is the output of one flood command.
const floodSize = 256 << 10

func (c *lineConn) handle(command string, args []string) {
	switch command {
	case "login":
		c.login(args[0], args[1], args[2])
	case "publish":
		c.publish(args[0], args[1], args[2] == "persistent")
	case "commit":
		c.Commit()
	case "ping":
		c.say("pong")
	case "await":
		c.Await(c.server.job, func() { c.say("awaited") })
	case "suspend":
		c.Suspendable(func() {
			c.Block(c.server.job)
			c.say("resumed")
		})
	case "heartbeat":
		c.SetHeartbeat(front.Heartbeat{Send: 100 * time.Millisecond, Expect: 300 * time.Millisecond, Timeout: 600 * time.Millisecond})
	case "flood":
		c.server.floods.Add(1)
		c.say(strings.Repeat("f", floodSize-1))
	case "source":
		s := &endless{conn: c, line: args[0] + strings.Repeat(" ", 1000)}
		s.dispatcher.Open(&c.Conn, s)
		c.sources = append(c.sources, s)
		s.dispatcher.Run()
	case "stop":
		before := c.Stalled()
		for _, s := range c.sources {
			s.dispatcher.Stop()
		}
		c.say("stalled", before, c.Stalled())
	case "end":
		c.End()
		c.SetDeadline(100 * time.Millisecond)
	}
}

func (c *lineConn) login(user, password, id string) {
	// step stops at the first failure.
	step := func(next func()) func(error) {
		return func(err error) {
			if err != nil {
				c.CloseWith(err)
			} else {
				next()
			}
		}
	}
	register := func() {
		err := c.Register(broker.Peer{Protocol: "lines"})
		c.session = c.Client.NewSession(c)
		c.say("welcome", err)
	}
	claim := func() { c.Claim(id, step(register)) }
	connect := func() { c.Connect("/", step(claim)) }
	c.Authenticate(auth.Credentials{Name: user, Password: password}, step(connect))
}

func (c *lineConn) publish(name, queue string, persistent bool) {
	p := &message.Publishing{Token: c.replies.NextToken()}
	if persistent {
		p.Decoded.Present, p.Decoded.DeliveryMode = frame.HasDeliveryMode, message.Persistent
	}
	p.RoutingKey, p.Properties = []byte(queue), p.Decoded.Append(nil)
	if _, err := c.session.Publish(c.Worker, p); err != nil {
		c.CloseWith(err)
		return
	}
	c.replies.Add(name)
}

// endless is a consumer with a backlog that never ends.
type endless struct {
	conn       *lineConn
	dispatcher front.Dispatcher
	line       string
}

func (s *endless) Dispatch() (done bool) {
	for !s.conn.Net.Congested() {
		s.conn.say(s.line)
	}
	return false
}

type lineClient struct {
	t      *testing.T
	socket net.Conn
	in     *bufio.Reader
}

func (s *lineServer) dial(lines ...string) *lineClient {
	socket := dial(s.fixture.t, s.address)
	c := &lineClient{s.fixture.t, socket, bufio.NewReader(socket)}
	c.send(lines...)
	return c
}

func (s *lineServer) connect(id string) *lineClient {
	s.fixture.t.Helper()
	c := s.dial("login guest guest " + id)
	c.expect("welcome <nil>")
	return c
}

// send makes one write, so that the lines arrive in one read.
func (c *lineClient) send(lines ...string) {
	c.t.Helper()
	if len(lines) > 0 {
		_, err := io.WriteString(c.socket, strings.Join(lines, "\n")+"\n")
		must(c.t, err)
	}
}

func (c *lineClient) next() string {
	c.t.Helper()
	line, err := c.in.ReadString('\n')
	must(c.t, err)
	return strings.TrimSpace(line)
}

func (c *lineClient) expect(lines ...string) {
	c.t.Helper()
	for _, want := range lines {
		if got := c.next(); got != want {
			c.t.Fatalf("got %.100q, want %q", got, want)
		}
	}
}

func (c *lineClient) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil {
		c.t.Fatalf("got %.100q and %v, want the end", rest, err)
	}
}
