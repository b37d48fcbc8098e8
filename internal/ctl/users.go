package ctl

import (
	"bufio"
	"encoding/base64"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/leveretmq/leveret/internal/catalog"
)

const maxPassword = 64 << 10

var userVerbs = []verb{
	{name: "add_user", args: "<username> [<password>]", summary: "Create a user; the password may come on standard input", flags: "pre-hashed-password", run: addUser},
	{name: "delete_user", args: "<username>", summary: "Delete a user and close their connections", run: func(c *call) error {
		c.announce(`Deleting user "%s" ...`, c.args[0])
		return ifMissing(c.remove("users", c.args[0]), nil)
	}},
	{name: "change_password", args: "<username> [<password>]", summary: "Change a user's password", run: func(c *call) error {
		password, err := c.password(1)
		if err != nil {
			return err
		}
		c.announce(`Changing password for user "%s" ...`, c.args[0])
		return c.changeUser(object{"password": password})
	}},
	{name: "clear_password", args: "<username>", summary: "Stop a user from logging in by password", run: func(c *call) error {
		c.announce(`Clearing password for user "%s" ...`, c.args[0])
		return c.changeUser(object{"password_hash": ""})
	}},
	{name: "set_user_tags", args: "<username> [<tag>...]", summary: "Replace a user's tags", run: func(c *call) error {
		c.announce(`Setting tags for user "%s" to [%s] ...`, c.args[0], strings.Join(c.args[1:], ", "))
		return c.changeUser(object{"tags": c.args[1:]})
	}},
	{name: "authenticate_user", args: "<username> [<password>]", summary: "Check a user's password", run: authenticateUser},
	{name: "list_users", summary: "List users and their tags", run: func(c *call) error {
		c.announce("Listing users ...")
		return c.printAll("user=name tags", "users")
	}},
	{name: "hash_password", args: "[<password>]", summary: "Hash a password for a definitions file", anyState: true, run: func(c *call) error {
		password, err := c.password(0)
		if err == nil {
			c.announce("Will hash provided password")
			c.say("%s", base64.StdEncoding.EncodeToString(catalog.NewUser("", password).PasswordHash))
		}
		return err
	}},
}

// password returns an argument, or else the first line of standard input.
func (c *call) password(i int) (string, error) {
	if i < len(c.args) {
		return c.args[i], nil
	}
	if file, ok := c.In.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
			return "", usageError("give the password as an argument, or pipe it to standard input.")
		}
	}
	line, _ := bufio.NewReader(io.LimitReader(c.In, maxPassword)).ReadString('\n') // the last line need not end
	line = strings.TrimRight(line, "\r\n")
	if line == "" {
		return "", usageError("there is no password on standard input.")
	}
	return line, nil
}

func addUser(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	c.announce(`Adding user "%s" ...`, c.args[0])
	field := "password"
	if c.on("pre-hashed-password") || password == "" {
		field = "password_hash"
	}
	err = c.send(request{
		method: http.MethodPut, path: []string{"users", c.args[0]},
		header: http.Header{"If-None-Match": {"*"}}, body: object{field: password, "tags": []string{}},
	})
	if refusedWith(err, http.StatusPreconditionFailed) {
		return fail(exitSoftware, `User "%s" already exists`, c.args[0])
	}
	if err == nil && !c.quiet && !c.silent {
		c.say("Done. Don't forget to grant the user permissions to some virtual hosts! See 'rabbitmqctl help set_permissions' to learn more.")
	}
	return err
}

func (c *call) changeUser(fields object) error {
	err := c.send(request{method: http.MethodPut, path: []string{"users", c.args[0]}, header: http.Header{"If-Match": {"*"}}, body: fields})
	if refusedWith(err, http.StatusPreconditionFailed) {
		return noUser(c.args[0])
	}
	return err
}

func noUser(name string) error { return fail(exitNoUser, `User "%s" does not exist`, name) }

func (c *call) needUser(name string) error { return ifMissing(c.get(nil, "users", name), noUser(name)) }

func authenticateUser(c *call) error {
	password, err := c.password(1)
	if err != nil {
		return err
	}
	c.announce(`Authenticating user "%s" ...`, c.args[0])
	err = c.send(request{method: http.MethodPost, path: []string{"auth", "check"}, body: object{"username": c.args[0], "password": password}})
	if refusedWith(err, http.StatusBadRequest) {
		return fail(exitData, `failed to authenticate user "%s": invalid credentials`, c.args[0])
	}
	if err == nil {
		c.say("Success")
	}
	return err
}
