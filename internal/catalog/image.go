package catalog

import (
	"cmp"
	"slices"
	"strings"
)

// Image returns all definitions, as of one moment during the call, for another node's Difference.
func (c *Catalog) Image() []byte {
	payloads, _ := c.snapshot()
	return slices.Concat(payloads...)
}

// Difference returns the commands that make this catalog equal to an Image: none if that is older.
// Deletions come first, and each definition comes after those that it refers to.
func (c *Catalog) Difference(image []byte) ([]Command, error) {
	if !wellFormed(image) {
		return nil, errMalformed
	}
	wanted := newState()
	wanted.apply(image)
	c.mu.RLock()
	defer c.mu.RUnlock()
	if wanted.progress() < c.state.progress() {
		return nil, nil
	}
	var deletes, puts []Command
	for in, table := range c.state.tables {
		for key := range table {
			if _, kept := wanted.tables[in][key]; !kept {
				deletes = append(deletes, Command{op: opDelete, at: address{in, key}})
			}
		}
	}
	differs := func(at address) bool { return wanted.observe(guard{at: at}) != c.state.observe(guard{at: at}) }
	for in, table := range wanted.tables {
		for key, value := range table {
			at := address{in, key}
			changed := differs(at)
			// What belongs to a thing that has been deleted and declared again is put again too, for those who follow the commands.
			switch in.kind {
			case kindBinding:
				source, destination := bindingEnds(at)
				changed = changed || differs(source) || differs(destination)
			case kindPlacement:
				changed = changed || differs(Queue{VHost: in.vhost, Name: at.name()}.address())
			}
			if changed {
				puts = append(puts, Command{opPut, at, value})
			}
		}
	}
	slices.SortFunc(deletes, func(a, b Command) int { return compareAddresses(b.at, a.at) })
	slices.SortFunc(puts, func(a, b Command) int { return compareAddresses(a.at, b.at) })
	return append(deletes, puts...), nil
}

func compareAddresses(a, b address) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), strings.Compare(a.vhost, b.vhost), strings.Compare(a.key, b.key))
}
