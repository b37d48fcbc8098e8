package api

import (
	"cmp"
	"math"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
)

const (
	defaultBrowseCount = 50
	defaultTruncate    = 50_000
)

func parseID(text string) (message.ID, error) {
	id, ok := message.ParseID(text)
	if !ok {
		return id, admin.Invalidf("%.70q is not a message id", text)
	}
	return id, nil
}

func writeBrowsed(e *encoder, m *broker.QueuedMessage) {
	e.text("id", m.ID.String())
	e.bool("ready", m.Ready)
	e.int("delivery_count", m.Returns)
	writeMessage(e, m, false)
	e.nested("properties", func() { writeProperties(e, &m.Properties) })
}

func browseMessages(c *call) error {
	count, badCount := c.number("count", defaultBrowseCount, 1, maxPageSize)
	truncate, badTruncate := c.number("truncate", defaultTruncate, 0, math.MaxInt32)
	if err := cmp.Or(badCount, badTruncate); err != nil {
		return err
	}
	var after message.ID
	if text := c.query.Get("after"); text != "" {
		var err error
		after, err = parseID(text)
		if err != nil {
			return err
		}
	}
	page, more, err := c.actor.Browse(c.vhost(), c.queue(), after, count, truncate)
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) {
		if more {
			e.text("next", page[len(page)-1].ID.String())
		} else {
			e.raw("next", "null")
		}
		e.objects("items", len(page), func(i int) { writeBrowsed(e, &page[i]) })
	})
}

func browseMessage(c *call) error {
	id, badID := parseID(c.r.PathValue("id"))
	truncate, badTruncate := c.number("truncate", math.MaxInt32, 0, math.MaxInt32)
	if err := cmp.Or(badID, badTruncate); err != nil {
		return err
	}
	m, err := c.actor.Message(c.vhost(), c.queue(), id, truncate)
	return view[broker.QueuedMessage]{write: writeBrowsed}.one(c, m, err)
}

func deleteMessage(c *call) error {
	id, err := parseID(c.r.PathValue("id"))
	if err != nil {
		return err
	}
	return c.done(c.actor.DeleteMessage(c.vhost(), c.queue(), id))
}

// transferBody says which messages to move or replay. There is no default, so that a slip cannot move them all.
type transferBody struct {
	Destination *string      `json:"destination"`
	IDs         []string     `json:"ids"`
	Count       admin.Number `json:"count"`
	All         admin.Flag   `json:"all"`
}

func (b *transferBody) read(c *call) (which broker.Selection, err error) {
	if err := c.decode(b); err != nil {
		return which, err
	}
	switch [...]bool{b.IDs != nil, b.Count != 0, bool(b.All)} {
	case [...]bool{true, false, false}:
		which.IDs = make([]message.ID, len(b.IDs))
		for i := 0; i < len(b.IDs) && err == nil; i++ {
			which.IDs[i], err = parseID(b.IDs[i])
		}
	case [...]bool{false, true, false}:
		which.Limit = int(b.Count)
		if b.Count < 0 {
			err = admin.Invalidf("count must be positive")
		}
	case [...]bool{false, false, true}:
	default:
		err = admin.Invalidf("give exactly one of ids, count and all")
	}
	return which, err
}

func moveMessages(c *call) error {
	var body transferBody
	which, err := body.read(c)
	if err := cmp.Or(err, present("destination", body.Destination)); err != nil {
		return err
	}
	return c.transferred(c.actor.Move(c.vhost(), c.queue(), *body.Destination, which))
}

func replayMessages(c *call) error {
	which, err := new(transferBody).read(c)
	if err != nil {
		return err
	}
	return c.transferred(c.actor.Replay(c.vhost(), c.queue(), which))
}

func (c *call) transferred(result broker.Transferred, err error) error {
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) {
		e.int("moved", result.Moved)
		e.int("skipped", result.Skipped)
	})
}
