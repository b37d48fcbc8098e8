package ctl

import (
	"cmp"
	"encoding/json"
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

	// cluster is the other broker's name.
	cluster string

	moved int64
	// By each queue's description: how many messages were ready after the last pull, and whether a pull has failed.
	ready  map[string]int64
	failed map[string]bool
}

func migrate(c *call) error {
	m, err := newMigration(c)
	if err != nil {
		return err
	}
	var definitions definitionSet
	var cluster struct{ Name string }
	if err := cmp.Or(m.read(&definitions, "definitions", nil), m.read(&cluster, "cluster-name", nil)); err != nil {
		return err
	}
	m.cluster = cluster.Name
	if err := cmp.Or(m.checkDistinct(definitions), m.checkVHost(definitions), m.findAMQP()); err != nil {
		return err
	}
	var grants []grant
	if err := m.get(&grants, "permissions"); err != nil {
		return err
	}
	if !c.on("messages-only") {
		if err := m.copyDefinitions(definitions); err != nil {
			return err
		}
	}
	if err := m.removeDefaults(definitions, grants); err != nil {
		return m.explainLogin(err)
	}
	if m.on("dry-run") {
		return m.previewMessages()
	}
	return m.moveMessages()
}

// explainLogin is for a call that follows the import.
func (m *migration) explainLogin(err error) error {
	if refusedWith(err, http.StatusUnauthorized) {
		return fail(exitForbidden, "%v. The users here now have the passwords and tags of %s: log in with those, and run this again.", err, m.from.node.name)
	}
	return err
}

// warn prints even under --quiet.
func (m *migration) warn(format string, args ...any) {
	_, _ = fmt.Fprintln(m.Err, sprintf(format, args...)) // there is nowhere else to say it
}

func newMigration(c *call) (*migration, error) {
	reach := c.options
	reach.nodeName, reach.url = "", cmp.Or(c.text("from"), os.Getenv("LEVERET_FROM"))
	if reach.url == "" {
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
	return &migration{call: c, from: &call{node: from, ctx: c.ctx}, ready: map[string]int64{}, failed: map[string]bool{}}, nil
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
	if m.given("vhost") && !theirs.has("vhosts", object{"name": m.vhost}) {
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
	for _, left := range definitions.prune(m.cluster) {
		m.announce("Leaving out %s", left)
	}
	if definitions.hasBridges() {
		m.announce("Shovels and federation links are among the definitions. Once copied, they run on both brokers.")
	}
	for _, name := range definitions.amqp10Shovels() {
		m.warn("The shovel %s needs AMQP 1.0. It is copied, and will not run here.", name)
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
