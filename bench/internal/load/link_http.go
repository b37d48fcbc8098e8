package load

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/leveretmq/leveret/bench/internal/client"
)

var (
	overHTTPPublish = transport{publish: dialHTTPPublisher}
	overHTTPGet     = transport{consume: dialHTTPGetter, polls: true}
)

func (r *round) dialHTTP(ctx context.Context) (*client.HTTPConn, error) {
	return client.DialHTTP(ctx, r.target.Interfaces[client.HTTP], r.target.Timeout)
}

// resource returns the API's path for something in the target's virtual host.
func (r *round) resource(kind, name string) string {
	return strings.TrimSuffix(kind+"/"+url.PathEscape(r.target.Address.Vhost())+"/"+name, "/")
}

// request makes one call of the API. Like withConn, it outlives a failure of the round.
func (r *round) request(method, resource string, body []byte) error {
	conn, err := r.dialHTTP(context.WithoutCancel(r.ctx))
	if err != nil {
		return err
	}
	defer conn.Abort()
	_, err = conn.Do(method, resource, body)
	return err
}

// httpLink has nothing to say between requests, and no closing handshake.
type httpLink struct {
	*client.HTTPConn
	client.Arrival
	path string
}

func (l *httpLink) BeginClose() error {
	l.Abort()
	return nil
}

// httpPublisher makes a request for each message. In its ring, a message is the
// request up to the payload, a NUL, and the body, which can be encoded only once it is stamped.
type httpPublisher struct {
	httpLink
	size    int
	request []byte
}

func dialHTTPPublisher(r *round, s Spec) (publishLink, error) {
	conn, err := r.dialHTTP(r.ctx)
	return &httpPublisher{httpLink: httpLink{HTTPConn: conn, path: r.resource("exchanges", "amq.default/publish")}, size: s.Size}, err
}

func (p *httpPublisher) appendHead(dst []byte, s Spec, to route) []byte {
	mode := 1
	if s.Persistent {
		mode = 2
	}
	return fmt.Appendf(dst, `{"routing_key":%q,"properties":{"delivery_mode":%d},"payload_encoding":"base64","payload":"`+"\x00", to.key, mode)
}

func (p *httpPublisher) appendBody(dst, body []byte) ([]byte, int) {
	return append(dst, body...), len(dst)
}

func (p *httpPublisher) Write(messages []byte) error {
	for len(messages) > 0 {
		head, rest, _ := bytes.Cut(messages, []byte{0})
		messages = rest[p.size:]
		p.request = append(p.request[:0], head...)
		p.request = base64.StdEncoding.AppendEncode(p.request, rest[:p.size])
		p.request = append(p.request, `"}`...)
		answer, err := p.Do(http.MethodPost, p.path, p.request)
		if err != nil {
			return err
		}
		var outcome struct{ Routed bool }
		if json.Unmarshal(answer, &outcome) != nil || !outcome.Routed {
			return fmt.Errorf("a message was not routed: %.200q", answer)
		}
	}
	return nil
}

// Poll ends the listening at once, since Write has read every answer.
func (p *httpPublisher) Poll() (client.Event, error) { return client.Closed, nil }

func (p *httpPublisher) Fill() error { return nil }

// httpGetter makes a request for each message.
type httpGetter struct {
	httpLink
	next      client.Event
	cancelled atomic.Bool
}

var getRequest = []byte(`{"count":1,"ackmode":"ack_requeue_false","encoding":"base64"}`)

func dialHTTPGetter(r *round, _ Spec, from *sink) (consumeLink, error) {
	conn, err := r.dialHTTP(r.ctx)
	return &httpGetter{httpLink: httpLink{HTTPConn: conn, path: r.resource("queues", from.queue+"/get")}}, err
}

func (g *httpGetter) subscribe() error { return nil }

func (g *httpGetter) appendAck(dst []byte, _ bool) []byte { return dst }

func (g *httpGetter) beginCancel() error {
	g.cancelled.Store(true)
	return nil
}

func (g *httpGetter) Poll() (client.Event, error) {
	event := g.next
	g.next = client.NeedMore
	if event == client.Cancelled {
		g.next = client.Closed
	}
	return event, nil
}

func (g *httpGetter) Fill() error {
	answer, err := g.Do(http.MethodPost, g.path, getRequest)
	switch {
	case err != nil:
		return err
	case string(bytes.TrimSpace(answer)) != "[]":
		g.next = client.Delivered
		return readGotten(answer, &g.Message)
	case g.cancelled.Load():
		g.next = client.Cancelled
	}
	return nil
}

// readGotten picks the size and the head out of an answer that has one message.
// Decoding all of it would take longer than the broker took to encode it.
func readGotten(answer []byte, into *client.Message) error {
	const headLength = 24 // of base64, which is enough for client.HeadSize
	_, size, _ := bytes.Cut(answer, []byte(`"payload_bytes":`))
	_, payload, _ := bytes.Cut(answer, []byte(`"payload":"`))
	digits := bytes.IndexAny(size, ",}")
	if digits < 0 || len(payload) < headLength {
		return fmt.Errorf("foreign or damaged message: %.200q", answer)
	}
	encoding := base64.StdEncoding
	if bytes.ContainsAny(payload[:headLength], "-_") {
		encoding = base64.URLEncoding // as LavinMQ writes it
	}
	head, err := encoding.AppendDecode(nil, payload[:headLength])
	if err != nil {
		return err
	}
	copy(into.Head[:], head)
	into.Size, err = strconv.ParseUint(string(size[:digits]), 10, 64)
	return err
}
