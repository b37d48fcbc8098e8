package ctl

import (
	"net/http"
	"net/url"
	"time"
)

var connectionVerbs = []verb{
	{name: "close_connection", args: "<pid> <explanation>", summary: "Close a connection, given its pid or name", run: func(c *call) error {
		c.announce("Closing connection %s, reason: %s...", c.args[0], c.args[1])
		_, err := c.closeConnections(c.args[1], func(row object) bool { return row["pid"] == c.args[0] || row["name"] == c.args[0] })
		return err
	}},
	{name: "close_all_connections", args: "<explanation>", summary: "Close the connections to a virtual host, or to all", flags: "global limit per-connection-delay", run: closeAllConnections},
	{name: "close_all_user_connections", args: "<username> <explanation>", summary: "Close a user's connections", run: func(c *call) error {
		c.announce("Closing connections of user %s, reason: %s...", c.args[0], c.args[1])
		_, err := c.closeConnections(c.args[1], func(row object) bool { return row["user"] == c.args[0] })
		return err
	}},
}

func closeAllConnections(c *call) error {
	switch {
	case c.on("global"):
		c.announce("Closing all connections to node %s (across all vhosts), reason: %s...", c.node.name, c.args[0])
	case c.number("limit") > 0:
		c.announce("Closing %d connections in vhost %s, reason: %s...", c.number("limit"), c.vhost, c.args[0])
	default:
		c.announce("Closing all connections in vhost %s, reason: %s...", c.vhost, c.args[0])
	}
	closed, err := c.closeConnections(c.args[0], func(row object) bool { return c.on("global") || row["vhost"] == c.vhost })
	if err == nil {
		c.say("Closed %d connections", closed)
	}
	return err
}

func (c *call) closeConnections(reason string, chosen func(object) bool) (closed int, err error) {
	var rows []object
	err = c.send(request{method: http.MethodGet, path: []string{"connections"}, query: url.Values{"columns": {"name,pid,user,vhost"}}, into: &rows})
	for _, row := range rows {
		if err != nil || closed > 0 && closed == c.number("limit") {
			break
		}
		if !chosen(row) {
			continue
		}
		if closed > 0 {
			time.Sleep(time.Duration(c.number("per-connection-delay")) * time.Millisecond)
		}
		closed++
		err = c.send(request{method: http.MethodDelete, path: []string{"connections", cellText(row["name"])}, header: http.Header{"X-Reason": {plain(reason)}}})
		err = ifMissing(err, nil) // it has just left by itself
	}
	return closed, err
}
