package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/leveretmq/leveret/internal/admin"
)

// Limits on a request's body.
const (
	maxBody            = 1 << 20
	maxPublishBody     = 20 << 20
	maxDefinitionsBody = 256 << 20
)

// call is one request on its way through a handler.
type call struct {
	handler *Handler
	w       http.ResponseWriter
	r       *http.Request
	actor   *admin.Actor
	query   url.Values
	history history
	// forPeer says that another node asks, for this one's part alone.
	forPeer bool
	// These are kept once they have been looked up.
	nodeName string
	shares   []map[string]admin.Share
}

func (c *call) run() error {
	// A browser sends remembered Basic credentials for any site that asks, so this covers them as well as the cookie.
	if err := c.handler.crossOrigin.Check(c.r); err != nil {
		return &failure{http.StatusForbidden, "forbidden", err.Error()}
	}
	route, err := c.find()
	if err != nil {
		return err
	}
	if c.actor == nil && !route.public {
		c.actor, err = c.authenticate()
		if err != nil {
			return err
		}
	}
	c.query, err = url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return admin.Invalidf("the query string is malformed: %v", err)
	}
	if err := c.history.parse(c); err != nil {
		return err
	}
	return route.handle(c)
}

// These return parts of the path, or "" if the route has no such part.
func (c *call) vhost() string { return c.r.PathValue("vhost") }
func (c *call) queue() string { return c.r.PathValue("queue") }
func (c *call) user() string  { return c.r.PathValue("user") }
func (c *call) name() string  { return c.r.PathValue("name") }

func (c *call) exchange() string { return exchangeName(c.r.PathValue("exchange")) }

func exchangeName(inPath string) string {
	if inPath == "amq.default" {
		return ""
	}
	return inPath
}

func (c *call) node() string {
	if c.nodeName == "" {
		c.nodeName = c.actor.NodeName()
	}
	return c.nodeName
}

func (c *call) flag(name string) bool { return c.query.Get(name) == "true" }

// strictFlag reads a flag whose misspelling must not pass for false.
func (c *call) strictFlag(name string) (bool, error) {
	if text := c.query.Get(name); text != "" && text != "true" && text != "false" {
		return false, admin.Invalidf("%s must be true or false", name)
	}
	return c.flag(name), nil
}

// number reads a query parameter that lies from least to most.
func (c *call) number(name string, fallback, least, most int) (int, error) {
	if !c.query.Has(name) {
		return fallback, nil
	}
	n, err := strconv.Atoi(c.query.Get(name))
	if err != nil || n < least || n > most {
		return 0, admin.Invalidf("%s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}

// limitBody bounds the size of the body.
func (c *call) limitBody(limit int64) error {
	if c.r.ContentLength > limit {
		return bodyError(&http.MaxBytesError{Limit: limit})
	}
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, limit)
	return nil
}

func bodyError(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &failure{http.StatusRequestEntityTooLarge, "payload_too_large", fmt.Sprintf("the body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	return admin.Invalidf("cannot read the body: %v", err)
}

// decode reads the body into a struct. No body counts as an empty object.
func (c *call) decode(into any) error { return c.decodeUpTo(maxBody, into) }

func (c *call) decodeUpTo(limit int64, into any) error {
	if err := c.limitBody(limit); err != nil {
		return err
	}
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		return bodyError(err)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	return admin.DecodeJSON(body, into)
}

// present refuses a body without a field.
func present[T any](name string, field *T) error {
	if field == nil {
		return admin.Invalidf("key_missing: %s", name)
	}
	return nil
}

// condition reads the headers by which a PUT insists that the thing be new, or exist.
func (c *call) condition() admin.Condition {
	switch {
	case c.r.Header.Get("If-None-Match") == "*":
		return admin.MustBeNew
	case c.r.Header.Get("If-Match") == "*":
		return admin.MustExist
	}
	return admin.Either
}

func (c *call) closeReason() string {
	return cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin")
}

// done answers a change that has nothing to show.
func (c *call) done(err error) error { return c.replyToPut(false, err) }

// replyToPut answers a PUT.
func (c *call) replyToPut(created bool, err error) error {
	if err == nil && created {
		c.w.WriteHeader(http.StatusCreated)
	} else if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
