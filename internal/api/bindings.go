package api

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/tablejson"
)

var bindingView = view[catalog.Binding]{
	name: func(b *catalog.Binding) string { return b.Destination },
	write: func(e *encoder, b *catalog.Binding) {
		writeBinding(e, b)
		if e.wants("properties_key") {
			e.text("properties_key", propertiesKey(b))
		}
	},
}

func writeBinding(e *encoder, b *catalog.Binding) {
	e.text("source", b.Source)
	e.text("vhost", b.VHost)
	e.text("destination", b.Destination)
	e.text("destination_type", admin.DestinationType(*b))
	e.text("routing_key", b.Key)
	e.table("arguments", b.Arguments)
}

// propertiesKey tells apart the bindings between two ends: the escaped key, and a hash of any arguments after a tilde.
func propertiesKey(b *catalog.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	switch {
	case len(b.Arguments) > 0:
		sum := sha256.Sum256(b.Arguments.Sorted())
		return key + "~" + base64.RawURLEncoding.EncodeToString(sum[:12])
	case key == "":
		return "~"
	}
	return key
}

// hasPropertiesKey accepts any escaping of the key, since clients make these up as well as copy them.
func hasPropertiesKey(b *catalog.Binding, wanted string) bool {
	own := propertiesKey(b)
	key, hash, _ := strings.Cut(wanted, "~")
	_, ownHash, _ := strings.Cut(own, "~")
	unescaped, err := url.QueryUnescape(key)
	return own == wanted || err == nil && unescaped == b.Key && hash == ownHash
}

func listBindings(c *call) error {
	bindings, err := c.actor.Bindings(c.vhost())
	return bindingView.list(c, bindings, err)
}

func listQueueBindings(c *call) error {
	bindings, err := c.actor.BindingsTo(c.vhost(), c.queue(), false)
	return bindingView.list(c, bindings, err)
}

func listBindingsFromExchange(c *call) error {
	bindings, err := c.actor.BindingsFrom(c.vhost(), c.exchange())
	return bindingView.list(c, bindings, err)
}

func listBindingsToExchange(c *call) error {
	bindings, err := c.actor.BindingsTo(c.vhost(), c.exchange(), true)
	return bindingView.list(c, bindings, err)
}

// ends returns the binding that the path names, without its key and arguments.
func (c *call) ends() (catalog.Binding, error) {
	ends := catalog.Binding{VHost: c.vhost(), Source: c.exchange(), Destination: c.r.PathValue("destination")}
	switch c.r.PathValue("kind") {
	case "q":
	case "e":
		ends.ToExchange, ends.Destination = true, exchangeName(ends.Destination)
	default:
		return ends, admin.ErrNotFound
	}
	return ends, nil
}

func (c *call) bindingsBetween() ([]catalog.Binding, error) {
	ends, err := c.ends()
	if err != nil {
		return nil, err
	}
	return c.actor.BindingsBetween(ends)
}

func (c *call) binding() (catalog.Binding, error) {
	bindings, err := c.bindingsBetween()
	for _, b := range bindings {
		if hasPropertiesKey(&b, c.r.PathValue("properties")) {
			return b, nil
		}
	}
	if err == nil {
		err = admin.ErrNotFound
	}
	return catalog.Binding{}, err
}

func listBindingsBetween(c *call) error {
	bindings, err := c.bindingsBetween()
	return bindingView.list(c, bindings, err)
}

func getBinding(c *call) error {
	b, err := c.binding()
	return bindingView.one(c, b, err)
}

func postBinding(c *call) error {
	b, err := c.ends()
	if err != nil {
		return err
	}
	var body struct {
		RoutingKey string          `json:"routing_key"`
		Arguments  tablejson.Table `json:"arguments"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	b.Key, b.Arguments = body.RoutingKey, frame.Table(body.Arguments)
	if err := c.actor.Bind(b); err != nil {
		return err
	}
	c.w.Header().Set("Location", escapeSegment(b.Destination)+"/"+escapeSegment(propertiesKey(&b)))
	return c.replyToPut(true, nil)
}

// escapeSegment escapes so that both a path's rules and a query's read it back.
func escapeSegment(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func deleteBinding(c *call) error {
	b, err := c.binding()
	if err != nil {
		return err
	}
	return c.done(c.actor.Unbind(b))
}
