package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
)

// migration brings over another broker, through its HTTP API. The node itself fetches the messages.
type migration struct {
	*call
	// from is a call on the other broker, and amqp its address without a vhost.
	from *call
	amqp url.URL

	moved, left int64
	failures    int
}

// sourceQueue is a queue of the other broker. Its count may be some seconds old.
type sourceQueue struct {
	VHost, Name, Type string
	Exclusive         bool
	AutoDelete        bool `json:"auto_delete"`
	Messages          int64
}

func (q sourceQueue) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Name, q.VHost) }

// obstacle says why its messages cannot move.
func (q sourceQueue) obstacle() string {
	switch {
	case q.Type == "stream":
		return "Leveret has no streams"
	case q.Exclusive || strings.HasPrefix(q.Name, "amq."):
		return "it belongs to a client's connection"
	}
	return ""
}

func migrate(c *call) error {
	m, err := newMigration(c)
	if err != nil {
		return err
	}
	var definitions definitionSet
	var queues []sourceQueue
	if err := m.read(&definitions, "definitions", nil); err != nil {
		return err
	}
	// Without statistics, RabbitMQ answers from the queues themselves, and also when its statistics are off or failing.
	query := url.Values{"columns": {"vhost,name,type,exclusive,auto_delete,messages"}, "disable_stats": {"true"}, "enable_queue_totals": {"true"}}
	if err := m.read(&queues, "queues", query); err != nil {
		return err
	}
	if err := cmp.Or(m.checkDistinct(definitions), m.checkVHost(definitions), m.findAMQP()); err != nil {
		return err
	}
	if !c.on("messages-only") {
		if err := m.copyDefinitions(definitions); err != nil {
			return err
		}
	}
	for _, q := range slices.DeleteFunc(queues, func(q sourceQueue) bool { return c.given("vhost") && q.VHost != c.vhost }) {
		if err := m.moveQueue(q); err != nil {
			return err
		}
	}
	return m.conclude()
}

func newMigration(c *call) (*migration, error) {
	reach := c.options
	if reach.nodeName, reach.url = "", cmp.Or(c.text("from"), os.Getenv("LEVERET_FROM")); reach.url == "" {
		return nil, usageError("give --from, the URL of the other broker's HTTP API.")
	}
	from, err := newClient(&reach)
	if err != nil {
		return nil, err
	}
	if from.login == nil {
		return nil, usageError("the URL of --from needs the name and password of an administrator.")
	}
	from.transport.DisableKeepAlives = true
	return &migration{call: c, from: &call{node: from, ctx: c.ctx}}, nil
}

func (m *migration) read(into any, what string, query url.Values) error {
	if err := m.from.send(request{method: http.MethodGet, path: []string{what}, query: query, into: into}); err != nil {
		return fail(exitUnavailable, "Cannot read the %s from the HTTP API at %s: %v", what, m.from.node.name, err)
	}
	return nil
}

func (m *migration) checkDistinct(theirs definitionSet) error {
	const id = "internal_cluster_id"
	var ours object
	if err := m.get(&ours, "global-parameters", id); err != nil {
		return ifMissing(err, nil)
	}
	if slices.ContainsFunc(theirs.list("global_parameters"), func(p object) bool { return p["name"] == id && cellText(p["value"]) == ours["value"] }) {
		return fail(exitUsage, "--from is the broker that the messages would go to. Name the new one with -n or --url.")
	}
	return nil
}

// checkVHost keeps a misspelt name from passing for a vhost with nothing left to move.
func (m *migration) checkVHost(theirs definitionSet) error {
	if m.given("vhost") && !slices.ContainsFunc(theirs.list("vhosts"), func(v object) bool { return v["name"] == m.vhost }) {
		return fail(exitData, "There is no virtual host '%s' at %s.", m.vhost, m.from.node.name)
	}
	return nil
}

func (m *migration) findAMQP() error {
	if given := m.text("from-amqp"); given != "" {
		u, err := url.Parse(given) // its error would repeat the password
		if err != nil || u.Scheme != "amqp" && u.Scheme != "amqps" || u.Hostname() == "" {
			return usageError("--from-amqp must look like amqp://host:5672, with or without a login.")
		}
		m.amqp = *u
		m.amqp.User = cmp.Or(u.User, m.from.node.login)
		return nil
	}
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     json.Number
		}
	}
	if err := m.from.get(&overview, "overview"); err != nil {
		return usageError("cannot read the listeners of %s (%v); give --from-amqp.", m.from.node.name, err)
	}
	root, _ := url.Parse(m.from.node.root) // it was made from a URL
	ways := [][2]string{{"amqp", "amqp"}, {"amqp/ssl", "amqps"}}
	if root.Scheme == "https" { // a password that was sent under TLS must not then go in the clear unasked
		ways = ways[1:]
	}
	for _, way := range ways {
		for _, l := range overview.Listeners {
			if l.Protocol == way[0] {
				m.amqp = url.URL{Scheme: way[1], User: m.from.node.login, Host: net.JoinHostPort(root.Hostname(), l.Port.String())}
				return nil
			}
		}
	}
	return usageError("%s reports no listener for %s; give --from-amqp.", m.from.node.name, ways[0][0])
}

func (m *migration) copyDefinitions(definitions definitionSet) error {
	for _, left := range definitions.prune() {
		m.announce("Leaving out %s", left)
	}
	if definitions.hasBridges() {
		m.announce("Shovels and federation links are among the definitions. Once copied, they run on both brokers.")
	}
	if m.on("dry-run") {
		m.announce("Would copy %s", definitions.summary())
		return nil
	}
	err := m.send(request{method: http.MethodPost, path: []string{"definitions"}, body: definitions})
	if refusedWith(err, http.StatusBadRequest) {
		return fail(exitData, "Nothing was copied or moved: %v. Import an edited export, and then use --messages-only.", strings.TrimSpace(err.Error()))
	} else if err == nil {
		m.announce("Copied %s", definitions.summary())
	}
	return err
}

// pulled is a line of the node's answer to a pull.
type pulled struct {
	Moved, Left, Consumers int64
	Blocked, Done          bool
	Error                  string
}

// moveQueue returns an error only if the other queues would fail too.
func (m *migration) moveQueue(q sourceQueue) error {
	if why := q.obstacle(); why != "" {
		m.announce("Skipping %v, with about %d messages: %s", q, q.Messages, why)
		return nil
	}
	if m.on("dry-run") {
		if m.moved += q.Messages; q.Messages > 0 {
			m.announce("Would move about %d messages of %v", q.Messages, q)
		}
		return nil
	}
	last, err := m.pull(q)
	switch m.moved, m.left = m.moved+last.Moved, m.left+last.Left; {
	case refusedWith(err, http.StatusNotFound):
		last.Error = "there is no such queue here"
	case refusedWith(err, http.StatusUnauthorized):
		return fail(exitForbidden, "%v. The users here now have the passwords and tags of %s: log in with those, and run this again.", err, m.from.node.name)
	case err != nil:
		return err
	}
	if last.Moved > 0 || last.Left > 0 {
		m.announce("Moved %d messages of %v; %d are left", last.Moved, q, last.Left)
	}
	if last.Consumers > 0 {
		m.announce("The %v still has consumers there. What they hold has not moved.", q)
	}
	if last.Error != "" {
		m.failures++
		_, _ = fmt.Fprintln(m.Err, sprintf("Cannot move %v: %s", q, last.Error)) // the exit status says so too
	}
	return nil
}

func (m *migration) pull(q sourceQueue) (last pulled, err error) {
	from := m.amqp
	from.Path, from.RawPath = "/"+q.VHost, "/"+strings.ReplaceAll(url.PathEscape(q.VHost), "@", "%40")
	err = m.send(request{
		method: http.MethodPost, path: []string{"queues", q.VHost, q.Name, "pull"}, body: object{"uri": from.String(), "auto_delete": q.AutoDelete},
		stream: func(lines *json.Decoder) error {
			for !last.Done {
				if err := lines.Decode(&last); err != nil {
					return errors.Join(errUnreachable, cmp.Or(m.ctx.Err(), err))
				}
				if last.Blocked && !last.Done {
					m.announce("  %v: waiting for an alarm here to clear", q)
				} else if !last.Done {
					m.announce("  %v: %d of %d", q, last.Moved, last.Moved+last.Left)
				}
			}
			return nil
		},
	})
	return last, err
}

func (m *migration) conclude() error {
	switch {
	case m.on("dry-run"):
		m.say("Would move about %d messages from %s://%s. Nothing has changed.", m.moved, m.amqp.Scheme, m.amqp.Host)
	case m.failures > 0:
		return fail(exitUnavailable, "Moved %d messages, and failed on %d queues. Nothing is lost: run this again when that is mended.", m.moved, m.failures)
	case m.left > 0:
		return fail(exitTimeout, "Moved %d messages, and %d are left, as when publishers still run. Run this again.", m.moved, m.left)
	default:
		m.say("Moved %d messages. None is left ready in the queues that can move.", m.moved)
	}
	return nil
}
