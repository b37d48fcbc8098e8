package api

import (
	"cmp"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
)

func (c *call) writeExchange(e *encoder, x *broker.ExchangeInfo) {
	e.text("name", x.Name)
	e.text("vhost", x.VHost)
	e.text("type", x.Type)
	e.bool("durable", x.Durable)
	e.bool("auto_delete", x.AutoDelete)
	e.bool("internal", x.Internal)
	e.table("arguments", x.Arguments)
	e.textIfSet("policy", x.Policy)
	if x.Type == "x-delayed-message" {
		e.int("messages_delayed", x.Delayed)
	}
	if e.wants("message_stats") {
		e.messageStats(c.actor.ReadExchange(x), exchangeMeasures, c.history.messages)
	}
}

func listExchanges(c *call) error {
	exchanges, err := c.actor.Exchanges(c.vhost())
	return view[broker.ExchangeInfo]{name: func(x *broker.ExchangeInfo) string { return x.Name }, write: c.writeExchange}.list(c, exchanges, err)
}

func getExchange(c *call) error {
	x, err := c.actor.Exchange(c.vhost(), c.exchange())
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) {
		c.writeExchange(e, &x)
		e.raw("incoming", "[]")
		e.raw("outgoing", "[]")
	})
}

func putExchange(c *call) error {
	var body declaration
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.replyToPut(c.actor.DeclareExchange(catalog.Exchange{
		VHost: c.vhost(), Name: c.exchange(), Type: cmp.Or(body.Type, "direct"), Durable: bool(body.Durable),
		AutoDelete: bool(body.AutoDelete), Internal: bool(body.Internal), Arguments: frame.Table(body.Arguments),
	}))
}

func deleteExchange(c *call) error {
	ifUnused, err := c.strictFlag("if-unused")
	if err != nil {
		return err
	}
	return c.done(c.actor.DeleteExchange(c.vhost(), c.exchange(), ifUnused))
}
