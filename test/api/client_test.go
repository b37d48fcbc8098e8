package api

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/leverettest"
	"github.com/leveretmq/leveret/test/internal/target"
)

// client calls a broker as one user. An empty user sends no login.
type client struct {
	t                testing.TB
	httpURL, amqpURL string
	user, password   string
	header           http.Header
}

type answer struct {
	status int
	header http.Header
	body   string
}

func start(t testing.TB) client {
	b := leverettest.Start(t)
	t.Cleanup(http.DefaultClient.CloseIdleConnections)
	return client{t: t, httpURL: b.HTTPURL, amqpURL: b.AMQPURL, user: "guest", password: "guest"}
}

func (c client) as(user, password string) client {
	c.user, c.password = user, password
	return c
}

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	if c.header == nil {
		c.header = http.Header{}
	}
	c.header.Set(name, value)
	return c
}

// open sends a request such as "GET queues". A path that starts with a slash is not under /api.
func (c client) open(request, body string) *http.Response {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/" + path
	}
	r, err := http.NewRequest(method, c.httpURL+path, strings.NewReader(body))
	target.Must(c.t, err)
	r.Header.Set("Content-Type", "application/json")
	for name, values := range c.header {
		r.Header[name] = values
	}
	if c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	response, err := http.DefaultClient.Do(r)
	target.Must(c.t, err)
	return response
}

func (c client) call(request, body string) answer {
	c.t.Helper()
	response := c.open(request, body)
	text, err := io.ReadAll(response.Body)
	target.Must(c.t, err)
	target.Must(c.t, response.Body.Close())
	return answer{response.StatusCode, response.Header, string(text)}
}

func (c client) expect(status int, request, body string) answer {
	c.t.Helper()
	a := c.call(request, body)
	if a.status != status {
		c.t.Fatalf("%s: got %d %.300s, want %d", request, a.status, a.body, status)
	}
	return a
}

// must makes a call that has to succeed, and returns the body.
func (c client) must(request, body string) string {
	c.t.Helper()
	a := c.call(request, body)
	if a.status/100 != 2 {
		c.t.Fatalf("%s: got %d %.300s", request, a.status, a.body)
	}
	return a.body
}

func get[T any](c client, path string) (value T) {
	c.t.Helper()
	target.Must(c.t, json.Unmarshal([]byte(c.must("GET "+path, "")), &value))
	return value
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func (c client) publish(vhost, queue, payload string) {
	c.t.Helper()
	c.must("POST exchanges/"+vhost+"/amq.default/publish",
		`{"routing_key":`+quote(queue)+`,"payload":`+quote(payload)+`,"payload_encoding":"string","properties":{}}`)
}

// dial returns an AMQP connection and its name in the API, escaped.
func (c client) dial(vhost string) (*amqp.Connection, string, error) {
	conn, err := amqp.DialConfig(c.amqpURL, amqp.Config{
		Vhost: vhost, SASL: []amqp.Authentication{&amqp.PlainAuth{Username: c.user, Password: c.password}},
		Properties: amqp.Table{"connection_name": "test"},
	})
	if err != nil {
		return nil, "", err
	}
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn, url.PathEscape(conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String()), nil
}

func (c client) channel(vhost string) (ch *amqp.Channel, connection string) {
	c.t.Helper()
	conn, name, err := c.dial(vhost)
	target.Must(c.t, err)
	ch, err = conn.Channel()
	target.Must(c.t, err)
	return ch, name
}
