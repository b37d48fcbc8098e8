package stomp_test

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"
)

const patience = 30 * time.Second

// client is a bare STOMP client that shares no code with the server.
type client struct {
	*testing.T
	conn net.Conn
	in   *bufio.Reader
}

type reply struct {
	command, body string
	headers       map[string]string // still escaped
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, address string) *client {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &client{t, conn, bufio.NewReader(conn)}
}

func connect(t *testing.T, address string, headers ...string) *client {
	t.Helper()
	c := dial(t, address)
	c.send("CONNECT", "", append(headers, "accept-version:1.2")...)
	c.expect("CONNECTED")
	return c
}

func encode(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func (c *client) write(text string) {
	c.Helper()
	_, err := io.WriteString(c.conn, text)
	must(c.T, err)
}

func (c *client) send(command, body string, headers ...string) {
	c.Helper()
	c.write(encode(command, body, headers...))
}

// do sends a frame, whose receipt must be the next thing to come.
func (c *client) do(command, body string, headers ...string) {
	c.Helper()
	c.send(command, body, append(headers, "receipt:r")...)
	c.expect("RECEIPT", "receipt-id:r")
}

func (c *client) until(end byte) string {
	c.Helper()
	text, err := c.in.ReadString(end)
	must(c.T, err)
	return text[:len(text)-1]
}

func (c *client) next() reply {
	c.Helper()
	r := reply{headers: map[string]string{}}
	for r.command == "" {
		r.command = c.until('\n')
	}
	for line := c.until('\n'); line != ""; line = c.until('\n') {
		if name, value, _ := strings.Cut(line, ":"); r.headers[name] == "" {
			r.headers[name] = value
		}
	}
	size, _ := strconv.Atoi(r.headers["content-length"])
	body := make([]byte, size)
	_, err := io.ReadFull(c.in, body)
	must(c.T, err)
	r.body = string(body) + c.until(0)
	return r
}

// expect checks the next frame. An empty value means that the header is absent.
func (c *client) expect(command string, headers ...string) reply {
	c.Helper()
	r := c.next()
	if r.command != command {
		c.Fatalf("got %.300v, want %s", r, command)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ":"); r.headers[name] != value {
			c.Fatalf("got %.300v, want %s", r, header)
		}
	}
	return r
}

func (c *client) expectMessages(bodies ...string) (got []reply) {
	c.Helper()
	for _, body := range bodies {
		r := c.expect("MESSAGE")
		got = append(got, r)
		if r.body != body {
			c.Fatalf("got %.100q, want %.100q", r.body, body)
		}
	}
	return got
}

func (c *client) expectEnd() {
	c.Helper()
	if rest, err := io.ReadAll(c.in); err != nil || strings.Trim(string(rest), "\n") != "" {
		c.Fatalf("got %q and %v, want the end", rest, err)
	}
}

// expectQueued takes exactly these messages from a queue.
func (c *client) expectQueued(queue string, bodies ...string) {
	c.Helper()
	destination := "destination:/queue/" + queue
	c.do("SEND", "the end", destination)
	c.send("SUBSCRIBE", "", destination, "id:drain")
	c.expectMessages(append(bodies, "the end")...)
	c.do("UNSUBSCRIBE", "", "id:drain")
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
