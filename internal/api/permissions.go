package api

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/catalog"
)

var permissionView = view[catalog.Permission]{
	name: func(p *catalog.Permission) string { return p.User },
	write: func(e *encoder, p *catalog.Permission) {
		e.text("user", p.User)
		e.text("vhost", p.VHost)
		e.text("configure", p.Configure)
		e.text("write", p.Write)
		e.text("read", p.Read)
	},
}

var topicPermissionView = view[catalog.TopicPermission]{
	name: func(p *catalog.TopicPermission) string { return p.User },
	write: func(e *encoder, p *catalog.TopicPermission) {
		e.text("user", p.User)
		e.text("vhost", p.VHost)
		e.text("exchange", p.Exchange)
		e.text("write", p.Write)
		e.text("read", p.Read)
	},
}

// patternsBody has no defaults: a pattern that was forgotten must not grant or revoke anything.
type patternsBody struct {
	Exchange  *string `json:"exchange"`
	Configure *string `json:"configure"`
	Write     *string `json:"write"`
	Read      *string `json:"read"`
}

func listPermissions(c *call) error {
	permissions, err := c.actor.Permissions(c.vhost(), c.user())
	return permissionView.list(c, permissions, err)
}

func getPermission(c *call) error {
	p, err := c.actor.Permission(c.vhost(), c.user())
	return permissionView.one(c, p, err)
}

func putPermission(c *call) error {
	var body patternsBody
	err := c.decode(&body)
	if err := cmp.Or(err, present("configure", body.Configure), present("write", body.Write), present("read", body.Read)); err != nil {
		return err
	}
	return c.replyToPut(c.actor.PutPermission(catalog.Permission{VHost: c.vhost(), User: c.user(), Configure: *body.Configure, Write: *body.Write, Read: *body.Read}))
}

func deletePermission(c *call) error { return c.done(c.actor.DeletePermission(c.vhost(), c.user())) }

func listTopicPermissions(c *call) error {
	permissions, err := c.actor.TopicPermissions(c.vhost(), c.user())
	return topicPermissionView.list(c, permissions, err)
}

func getTopicPermissions(c *call) error {
	permissions, err := c.actor.TopicPermissions(c.vhost(), c.user())
	if err == nil && len(permissions) == 0 {
		err = admin.ErrNotFound
	}
	return topicPermissionView.list(c, permissions, err)
}

func getTopicPermission(c *call) error {
	p, err := c.actor.TopicPermission(c.vhost(), c.user(), c.r.PathValue("exchange"))
	return topicPermissionView.one(c, p, err)
}

func putTopicPermission(c *call) error {
	var body patternsBody
	err := c.decode(&body)
	if err := cmp.Or(err, present("exchange", body.Exchange), present("write", body.Write), present("read", body.Read)); err != nil {
		return err
	}
	return c.replyToPut(c.actor.PutTopicPermission(catalog.TopicPermission{VHost: c.vhost(), User: c.user(), Exchange: *body.Exchange, Write: *body.Write, Read: *body.Read}))
}

func deleteTopicPermissions(c *call) error {
	return c.done(c.actor.DeleteTopicPermissions(c.vhost(), c.user()))
}

func deleteTopicPermission(c *call) error {
	return c.done(c.actor.DeleteTopicPermission(c.vhost(), c.user(), c.r.PathValue("exchange")))
}
