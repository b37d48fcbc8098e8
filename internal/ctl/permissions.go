package ctl

import "cmp"

var permissionVerbs = []verb{
	{name: "set_permissions", args: "<username> <conf> <write> <read>", summary: "Set the patterns of names that a user may configure, write and read", run: func(c *call) error {
		c.announce(`Setting permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
		return c.withUserInVHost(func() error { return c.putPermissions(c.vhost) })
	}},
	{name: "set_permissions_globally", args: "<username> <conf> <write> <read>", summary: "Set a user's permissions in every virtual host", run: setPermissionsGlobally},
	{name: "clear_permissions", args: "<username>", summary: "Take away a user's access to a virtual host", run: func(c *call) error {
		c.announce(`Clearing permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
		return c.withUserInVHost(func() error { return ifMissing(c.remove("permissions", c.vhost, c.args[0]), nil) })
	}},
	{name: "list_permissions", summary: "List the permissions in a virtual host", run: func(c *call) error {
		c.announce(`Listing permissions for vhost "%s" ...`, c.vhost)
		return ifMissing(c.printAll("user configure write read", "vhosts", c.vhost, "permissions"), noVHost(exitData, c.vhost))
	}},
	{name: "list_user_permissions", args: "<username>", summary: "List a user's permissions", run: func(c *call) error {
		c.announce(`Listing permissions for user "%s" ...`, c.args[0])
		return c.printOfUser("vhost configure write read", "permissions")
	}},
	{name: "set_topic_permissions", args: "<username> <exchange> <write> <read>", summary: "Set the routing keys that a user may use with a topic exchange", run: func(c *call) error {
		c.announce(`Setting topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
		return c.withUserInVHost(func() error {
			return c.put(object{"exchange": c.args[1], "write": c.args[2], "read": c.args[3]}, "topic-permissions", c.vhost, c.args[0])
		})
	}},
	{name: "clear_topic_permissions", args: "<username> [<exchange>]", summary: "Lift a user's topic permissions", run: clearTopicPermissions},
	{name: "list_topic_permissions", summary: "List the topic permissions in a virtual host", run: func(c *call) error {
		c.announce(`Listing topic permissions for vhost "%s" ...`, c.vhost)
		return ifMissing(c.printAll("user exchange write read", "vhosts", c.vhost, "topic-permissions"), noVHost(exitData, c.vhost))
	}},
	{name: "list_user_topic_permissions", args: "<username>", summary: "List a user's topic permissions", run: func(c *call) error {
		c.announce(`Listing topic permissions for user "%s" ...`, c.args[0])
		c.noHeaders = c.noHeaders || !c.given("table-headers") // alone of rabbitmqctl's listings
		return c.printOfUser("vhost exchange write read", "topic-permissions")
	}},
}

// withUserInVHost tells a missing user from a missing vhost, which have different exit statuses.
func (c *call) withUserInVHost(change func() error) error {
	if err := cmp.Or(c.needUser(c.args[0]), c.needVHost(exitUnavailable)); err != nil {
		return err
	}
	return change()
}

func (c *call) putPermissions(vhost string) error {
	return c.put(object{"configure": c.args[1], "write": c.args[2], "read": c.args[3]}, "permissions", vhost, c.args[0])
}

func (c *call) printOfUser(spec, collection string) error {
	return ifMissing(c.printAll(spec, "users", c.args[0], collection), fail(exitUnavailable, `User "%s" does not exist`, c.args[0]))
}

func setPermissionsGlobally(c *call) error {
	c.announce(`Setting permissions for user "%s" in all virtual hosts ...`, c.args[0])
	vhosts, err := c.list("vhosts")
	err = cmp.Or(err, c.needUser(c.args[0]))
	for i := 0; i < len(vhosts) && err == nil; i++ {
		err = c.putPermissions(cellText(vhosts[i]["name"]))
	}
	return err
}

func clearTopicPermissions(c *call) error {
	if len(c.args) > 1 {
		c.announce(`Clearing topic permissions on "%s" for user "%s" in vhost "%s" ...`, c.args[1], c.args[0], c.vhost)
	} else {
		c.announce(`Clearing topic permissions for user "%s" in vhost "%s" ...`, c.args[0], c.vhost)
	}
	return c.withUserInVHost(func() error {
		return ifMissing(c.remove(append([]string{"topic-permissions", c.vhost}, c.args...)...), nil)
	})
}
