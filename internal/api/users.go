package api

import (
	"cmp"
	"net/http"

	"github.com/leveretmq/leveret/internal/admin"
	"github.com/leveretmq/leveret/internal/catalog"
)

func userName(u *catalog.User) string { return u.Name }

var userView = view[catalog.User]{name: userName, write: func(e *encoder, u *catalog.User) {
	settings := admin.SettingsOf(*u)
	e.text("name", u.Name)
	e.text("password_hash", *settings.PasswordHash)
	e.text("hashing_algorithm", settings.HashAlgorithm)
	e.texts("tags", u.Tags)
	e.marshal("limits", settings.Limits)
}}

func listUsers(c *call) error {
	users, err := c.actor.Users()
	return userView.list(c, users, err)
}

func listUsersWithoutPermissions(c *call) error {
	users, err := c.actor.UsersWithoutPermissions()
	return userView.list(c, users, err)
}

func getUser(c *call) error {
	user, err := c.actor.User(c.user())
	return userView.one(c, user, err)
}

func putUser(c *call) error {
	var settings admin.UserSettings
	if err := c.decode(&settings); err != nil {
		return err
	}
	return c.replyToPut(c.actor.PutUser(c.user(), settings, c.condition()))
}

func deleteUser(c *call) error { return c.done(c.actor.DeleteUser(c.user())) }

func deleteUsers(c *call) error {
	var body struct {
		Users *[]string `json:"users"`
	}
	err := c.decode(&body)
	if err := cmp.Or(err, present("users", body.Users)); err != nil {
		return err
	}
	return c.done(c.actor.DeleteUsers(*body.Users))
}

func checkPassword(c *call) error {
	name, password, err := c.credentials()
	if err != nil {
		return err
	}
	return c.done(c.actor.CheckPassword(name, password))
}

func hashPassword(c *call) error {
	hash, err := c.actor.HashPassword(c.r.PathValue("password"))
	if err != nil {
		return err
	}
	return c.reply(func(e *encoder) { e.text("ok", hash) })
}

func listUserLimits(c *call) error {
	users, err := c.actor.UserLimits(c.user())
	return view[catalog.User]{name: userName, write: func(e *encoder, u *catalog.User) {
		e.text("user", u.Name)
		e.marshal("value", u.Limits)
	}}.list(c, users, err)
}

func setUserLimit(c *call) error {
	value, err := c.limit()
	if err != nil {
		return err
	}
	return c.done(c.actor.SetUserLimit(c.user(), c.name(), value))
}

// limit returns the value that a PUT sets, or nil for a DELETE.
func (c *call) limit() (*int64, error) {
	if c.r.Method == http.MethodDelete {
		return nil, nil
	}
	var body struct {
		Value *admin.Number `json:"value"`
	}
	err := c.decode(&body)
	return (*int64)(body.Value), cmp.Or(err, present("value", body.Value))
}
