package ctl

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
)

const (
	messageItems = "id exchange routing_key redelivered properties payload_bytes payload_encoding payload"
	// browsePage is the most messages that the API gives at once.
	browsePage    = 500
	defaultBrowse = 20
)

var queueVerbs = []verb{
	{name: "purge_queue", args: "<queue>", summary: "Delete a queue's ready messages", run: func(c *call) error {
		c.announce("Purging queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
		return c.ifNoQueue(c.remove("queues", c.vhost, c.args[0], "contents"))
	}},
	{name: "delete_queue", args: "<queue>", summary: "Delete a queue", flags: "if-empty if-unused", run: deleteQueue},
	{name: "browse_queue", args: "<queue> " + itemArgs, summary: "List a queue's ready messages without disturbing them", flags: "count all after truncate", run: browseQueue},
	{name: "delete_message", args: "<queue> <id>", summary: "Delete one ready message", run: func(c *call) error {
		c.announce("Deleting message %s from queue '%s' in vhost '%s' ...", c.args[1], c.args[0], c.vhost)
		return ifMissing(c.remove("queues", c.vhost, c.args[0], "messages", c.args[1]),
			fail(exitData, "There is no ready message %s in queue '%s' in vhost '%s'", c.args[1], c.args[0], c.vhost))
	}},
	{name: "move_messages", args: "<queue> <destination> [<id>...]", summary: "Move messages to another queue", flags: "count all", run: func(c *call) error {
		banner := sprintf("Moving messages from queue '%s' to '%s' in vhost '%s' ...", c.args[0], c.args[1], c.vhost)
		return c.transfer("move", banner, "Moved", object{"destination": c.args[1]}, c.args[2:])
	}},
	{name: "replay_messages", args: "<queue> [<id>...]", summary: "Send dead letters back to the queues that they died in", flags: "count all", run: func(c *call) error {
		banner := sprintf("Replaying messages from queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
		return c.transfer("replay", banner, "Replayed", object{}, c.args[1:])
	}},
	{name: "pause_queue", args: "<queue>", summary: "Hold back a queue's deliveries", run: func(c *call) error {
		c.announce("Pausing queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
		return c.ifNoQueue(c.put(nil, "queues", c.vhost, c.args[0], "pause"))
	}},
	{name: "resume_queue", args: "<queue>", summary: "Let a paused queue deliver again", run: func(c *call) error {
		c.announce("Resuming queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
		return c.ifNoQueue(c.put(nil, "queues", c.vhost, c.args[0], "resume"))
	}},
}

func (c *call) ifNoQueue(err error) error {
	return ifMissing(err, fail(exitData, "There is no queue '%s' in vhost '%s'", c.args[0], c.vhost))
}

func deleteQueue(c *call) error {
	condition := map[[2]bool]string{
		{true, false}: "if queue is empty ", {false, true}: "if queue is unused ", {true, true}: "if queue is empty and if queue is unused ",
	}[[2]bool{c.on("if-empty"), c.on("if-unused")}]
	c.announce("Deleting queue '%s' on vhost '%s' %s...", c.args[0], c.vhost, condition)
	header, err := c.do(request{
		method: http.MethodDelete, path: []string{"queues", c.vhost, c.args[0]},
		query: url.Values{"if-empty": {c.text("if-empty")}, "if-unused": {c.text("if-unused")}},
	})
	if err == nil {
		c.say("Queue was successfully deleted with %s ready messages", header.Get("X-Message-Count"))
	}
	return ifMissing(err, fail(exitUsage, "No such queue was found"))
}

func browseQueue(c *call) error {
	cols, err := chooseColumns(messageItems, "id exchange routing_key payload_bytes payload_encoding payload", c.args[1:])
	if err != nil {
		return err
	}
	c.announce("Listing messages in queue '%s' in vhost '%s' ...", c.args[0], c.vhost)
	var rows []object
	query := url.Values{"truncate": {c.text("truncate")}}
	wanted := cmp.Or(c.number("count"), defaultBrowse)
	for after := c.text("after"); c.on("all") || len(rows) < wanted; {
		if after != "" {
			query.Set("after", after)
		}
		query.Set("count", strconv.Itoa(min(wanted-len(rows), browsePage)))
		if c.on("all") {
			query.Set("count", strconv.Itoa(browsePage))
		}
		var page struct {
			Items []object
			Next  string
		}
		err := c.send(request{method: http.MethodGet, path: []string{"queues", c.vhost, c.args[0], "messages"}, query: query, into: &page})
		if err != nil {
			return c.ifNoQueue(err)
		}
		rows = append(rows, page.Items...)
		after = page.Next
		if after == "" {
			break
		}
	}
	c.printTable(cols, rows)
	return nil
}

// transfer insists on being told which messages, so that a forgotten argument does not move them all.
func (c *call) transfer(action, banner, done string, body object, ids []string) error {
	others := len(body)
	if len(ids) > 0 {
		body["ids"] = ids
	}
	if c.number("count") > 0 {
		body["count"] = c.number("count")
	}
	if c.on("all") {
		body["all"] = true
	}
	if len(body) != others+1 {
		return usageError("say which messages in one way: by id, with --count or with --all.")
	}
	c.announce("%s", banner)
	var result struct{ Moved, Skipped int }
	err := c.send(request{method: http.MethodPost, path: []string{"queues", c.vhost, c.args[0], action}, body: body, into: &result})
	if err == nil && result.Skipped > 0 {
		c.say("%s %d messages, and skipped %d, which stay where they were", done, result.Moved, result.Skipped)
	} else if err == nil {
		c.say("%s %d messages", done, result.Moved)
	}
	return ifMissing(err, fail(exitData, "%v", err))
}
