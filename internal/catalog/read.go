package catalog

import (
	"slices"
	"strings"
)

// Get returns the definition that has the key fields of key. The caller owns
// the result. Its empty slices and maps are nil.
func Get[T Definition](c *Catalog, key T) (found T, ok bool) {
	at := key.address()
	c.mu.RLock()
	value, ok := c.state.tables[at.scope][at.key]
	c.mu.RUnlock()
	if !ok {
		return found, false
	}
	return key.decode(at, fieldReader(value)).(T), true
}

// All returns every definition of one type as of one moment, ordered by the
// bytes of the key fields in turn. The caller owns the result.
func All[T Definition](c *Catalog) []T {
	var zero T
	entries := c.entries(zero.address().kind)
	slices.SortFunc(entries, func(a, b entry) int {
		if a.at.vhost != b.at.vhost {
			return strings.Compare(a.at.vhost, b.at.vhost)
		}
		return compareFields(a.at.key, b.at.key)
	})
	all := make([]T, len(entries))
	for i, e := range entries {
		all[i] = zero.decode(e.at, fieldReader(e.value)).(T)
	}
	return all
}

type entry struct {
	at    address
	value string
}

func (c *Catalog) entries(k kind) (entries []entry) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for in, table := range c.state.tables {
		if in.kind != k {
			continue
		}
		entries = slices.Grow(entries, len(table))
		for key, value := range table {
			entries = append(entries, entry{address{in, key}, value})
		}
	}
	return entries
}

// User returns the user called name.
func (c *Catalog) User(name string) (User, bool) { return Get(c, User{Name: name}) }

// VHost returns the vhost called name.
func (c *Catalog) VHost(name string) (VHost, bool) { return Get(c, VHost{Name: name}) }

// Permission returns what a user may do in a vhost.
func (c *Catalog) Permission(vhost, user string) (Permission, bool) {
	return Get(c, Permission{VHost: vhost, User: user})
}
