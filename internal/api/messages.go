package api

import (
	"cmp"
	"encoding/base64"
	"errors"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/tablejson"
)

type publishBody struct {
	RoutingKey      *string         `json:"routing_key"`
	Properties      *propertiesBody `json:"properties"`
	Payload         *string         `json:"payload"`
	PayloadEncoding *string         `json:"payload_encoding"`
}

func (b *publishBody) message(exchange string) (m broker.Message, err error) {
	if err := cmp.Or(present("routing_key", b.RoutingKey), present("properties", b.Properties),
		present("payload", b.Payload), present("payload_encoding", b.PayloadEncoding)); err != nil {
		return m, err
	}
	m.Exchange, m.RoutingKey = exchange, *b.RoutingKey
	switch *b.PayloadEncoding {
	case "string":
		m.Body = []byte(*b.Payload)
	case "base64":
		m.Body, err = base64.StdEncoding.DecodeString(*b.Payload)
		if err != nil {
			return m, admin.Invalidf("payload: %v", err)
		}
	default:
		return m, admin.Invalidf(`payload_encoding must be "string" or "base64"`)
	}
	m.Properties, err = b.Properties.properties()
	return m, err
}

func publish(c *call) error {
	var body publishBody
	if err := c.decodeUpTo(maxPublishBody, &body); err != nil {
		return err
	}
	m, err := body.message(c.exchange())
	if err != nil {
		return err
	}
	routed, err := c.actor.Publish(c.vhost(), m)
	if errors.Is(err, broker.ErrRejected) {
		return admin.Invalidf("rejected: a queue refused the message")
	}
	// RabbitMQ reports whatever closed its channel as a bad request.
	if refusal, ok := errors.AsType[*amqperr.Error](err); ok && (refusal.Code == frame.AccessRefused || refusal.Code == frame.PreconditionFailed) {
		return admin.Invalidf("%d %v", refusal.Code, refusal)
	}
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) { e.bool("routed", routed) })
}

func testRoute(c *call) error {
	var body struct {
		RoutingKey string          `json:"routing_key"`
		Headers    tablejson.Table `json:"headers"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	m := broker.Message{Exchange: c.exchange(), RoutingKey: body.RoutingKey}
	if len(body.Headers) > 0 {
		m.Properties = frame.Properties{Present: frame.HasHeaders, Headers: frame.Table(body.Headers)}
	}
	route, err := c.actor.TestRoute(c.vhost(), m)
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) {
		e.texts("queues", route.Queues)
		e.objects("steps", len(route.Steps), func(i int) {
			writeBinding(e, &route.Steps[i].Binding)
			e.bool("alternate", route.Steps[i].Alternate)
		})
	})
}

// maxGetCount is far more than anybody reads this way.
const maxGetCount = 1_000_000

var ackModes = map[string]broker.Outcome{
	"ack_requeue_true": broker.Requeue, "reject_requeue_true": broker.Requeue,
	"ack_requeue_false": broker.Ack, "reject_requeue_false": broker.Reject,
}

type getBody struct {
	Count   *admin.Number `json:"count"`
	AckMode *string       `json:"ackmode"`
	// Requeue is what RabbitMQ 3.6 had in place of AckMode.
	Requeue  *admin.Flag   `json:"requeue"`
	Encoding *string       `json:"encoding"`
	Truncate *admin.Number `json:"truncate"`
}

func (b *getBody) check() error {
	if b.AckMode == nil && b.Requeue != nil {
		b.AckMode = new("ack_requeue_false")
		if *b.Requeue {
			b.AckMode = new("ack_requeue_true")
		}
	}
	if err := cmp.Or(present("count", b.Count), present("ackmode", b.AckMode), present("encoding", b.Encoding)); err != nil {
		return err
	}
	switch _, known := ackModes[*b.AckMode]; {
	case !known:
		return admin.Invalidf("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case *b.Count < 0 || *b.Count > maxGetCount:
		return admin.Invalidf("count must be from 0 to %d", maxGetCount)
	case *b.Encoding != "auto" && *b.Encoding != "base64":
		return admin.Invalidf(`encoding must be "auto" or "base64"`)
	case b.Truncate == nil:
		b.Truncate = new(admin.Number(math.MaxInt32))
	case *b.Truncate < 0:
		return admin.Invalidf("truncate must not be negative")
	}
	return nil
}

func getMessages(c *call) error {
	var body getBody
	if err := c.decode(&body); err != nil {
		return err
	}
	if err := body.check(); err != nil {
		return err
	}
	messages, err := c.actor.Get(c.vhost(), c.queue(), int(*body.Count), ackModes[*body.AckMode], int(*body.Truncate))
	if err != nil {
		return err
	}
	// No paging here: the messages have been taken, so nothing may fail or be left out.
	e := newEncoder(c.w, http.StatusOK, c.columns())
	e.array(len(messages), func(i int) {
		m := &messages[i]
		writeMessage(e, m, *body.Encoding == "base64")
		e.int("message_count", m.Remaining)
		if m.Properties.Present == 0 {
			e.raw("properties", "[]")
		} else {
			e.nested("properties", func() { writeProperties(e, &m.Properties) })
		}
	})
	e.finish()
	return nil
}

// writeMessage writes all but the properties.
func writeMessage(e *encoder, m *broker.QueuedMessage, forceBase64 bool) {
	e.text("exchange", m.Exchange)
	e.text("routing_key", m.RoutingKey)
	e.bool("redelivered", m.Redelivered)
	e.int("payload_bytes", m.Size)
	if text, ok := asText(m.Body, len(m.Body) < m.Size); ok && !forceBase64 {
		e.text("payload", string(text))
		e.text("payload_encoding", "string")
	} else {
		e.base64("payload", m.Body)
		e.text("payload_encoding", "base64")
	}
}

// asText reports whether a body is UTF-8, apart from a last character that truncation has cut.
func asText(body []byte, truncated bool) ([]byte, bool) {
	for cut := 1; truncated && cut < utf8.UTFMax && cut <= len(body); cut++ {
		if start := len(body) - cut; utf8.RuneStart(body[start]) {
			if !utf8.FullRune(body[start:]) {
				body = body[:start]
			}
			break
		}
	}
	return body, utf8.Valid(body)
}
