package ctl

import (
	"slices"
	"strings"
)

// grant names a permission.
type grant struct{ User, VHost string }

// defaults is what the node made for itself at its first start, and nobody has changed.
type defaults struct {
	Users, VHosts []string
	Permissions   []grant
}

// removeDefaults removes a new node's default user, vhost and permissions if the old broker lacks them.
// before lists the permissions as they were before the import, because the import gives its user some in each new vhost.
func (m *migration) removeDefaults(theirs definitionSet, before []grant) error {
	var ours defaults
	if err := m.get(&ours, "defaults"); err != nil {
		return err
	}
	ours.Users = slices.DeleteFunc(ours.Users, func(name string) bool { return theirs.has("users", object{"name": name}) })
	ours.VHosts = slices.DeleteFunc(ours.VHosts, func(name string) bool { return theirs.has("vhosts", object{"name": name}) })
	if m.on("dry-run") {
		for _, name := range ours.Users {
			m.announce("Would delete the default user '%s', which %s lacks", name, m.from.node.name)
		}
		return nil
	}
	for _, name := range ours.Users {
		if err := m.removeUser(name); err != nil {
			return err
		}
	}
	if err := m.removeGrants(theirs, func(g grant) bool { return slices.Contains(ours.Permissions, g) || !slices.Contains(before, g) }); err != nil {
		return err
	}
	for _, name := range ours.VHosts {
		if err := m.removeUnusedVHost(name); err != nil {
			return err
		}
	}
	users, err := m.list("users")
	for _, user := range users {
		if !theirs.has("users", object{"name": user["name"]}) {
			m.announce("Keeping the user '%v', which %s lacks", user["name"], m.from.node.name)
		}
	}
	return err
}

func (m *migration) removeUser(name string) error {
	if login := m.node.login; login != nil && login.Username() == name {
		if name != "guest" { // the operator has chosen this one, and uses it
			return nil
		}
		if !m.borrowLogin() {
			m.warn("The administrator guest stays, because the login of --from does not work here. Add an administrator, and delete guest.")
			return nil
		}
	}
	m.announce("Deleting the default user '%s', which %s lacks", name, m.from.node.name)
	return m.remove("users", name)
}

// borrowLogin goes on as the old broker's administrator, if that is one here too.
func (m *migration) borrowLogin() bool {
	own := m.node.login
	m.node.login = m.from.node.login
	if m.get(nil, "defaults") != nil {
		m.node.login = own
		return false
	}
	m.announce("Going on as '%s'. Log in with that from now on.", m.node.login.Username())
	return true
}

// removeGrants takes from the old broker's users the permissions that they lacked there, and that nobody asked for here.
func (m *migration) removeGrants(theirs definitionSet, unasked func(grant) bool) error {
	var grants []grant
	if err := m.get(&grants, "permissions"); err != nil {
		return err
	}
	for _, g := range grants {
		if !unasked(g) || !theirs.has("users", object{"name": g.User}) || theirs.has("permissions", object{"user": g.User, "vhost": g.VHost}) {
			continue
		}
		m.announce("Clearing the permissions of '%s' in vhost '%s', which %s lacks", g.User, g.VHost, m.from.node.name)
		if err := m.remove("permissions", g.VHost, g.User); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) removeUnusedVHost(name string) error {
	for _, path := range [][]string{{"vhosts", name, "permissions"}, {"queues", name}, {"vhosts", name, "connections"}} {
		if rows, err := m.list(path...); err != nil || len(rows) > 0 {
			return err
		}
	}
	var contents definitionSet
	if err := m.get(&contents, "definitions", name); err != nil {
		return err
	}
	for list := range strings.FieldsSeq("exchanges bindings policies parameters") {
		if len(contents.list(list)) > 0 {
			return nil
		}
	}
	m.announce("Deleting the unused default vhost '%s', which %s lacks", name, m.from.node.name)
	return m.remove("vhosts", name)
}
