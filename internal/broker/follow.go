package broker

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
)

// following is one change that the cluster has decided, on its way into the broker.
type following struct {
	broker  *Broker
	cluster *cluster
	vhosts  map[string]*followedVHost
	users   []string // deleted
	// Whether the change touches these.
	access, members bool
}

type followedVHost struct {
	vhost   *VHost
	doomed  []*Queue // taken out of it
	changed []*Queue // paused or resumed

	created, dissolved, resettled, regranted bool
}

// Follow applies what the cluster has decided to the catalog, and then to the broker. It checks nothing.
func (b *Broker) Follow(commands []catalog.Command) error {
	if len(commands) == 0 {
		return nil
	}
	b.defining.Lock()
	defer b.defining.Unlock()
	c := b.cluster.Load()
	if c == nil { // the cluster is being founded
		return b.catalog.Apply(commands...)
	}
	f := following{broker: b, cluster: c, vhosts: map[string]*followedVHost{}}
	for _, command := range commands {
		f.survey(command.Definition())
	}
	if err := f.commit(commands); err != nil {
		return err
	}
	f.conclude()
	b.timers.stir()
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.advanced)
	c.progress, c.advanced = b.catalog.Progress(), make(chan struct{})
	return nil
}

// in returns nil for a vhost that does not exist.
func (f *following) in(name string) *followedVHost {
	if f.vhosts[name] == nil {
		v := f.broker.VHost(name)
		if v == nil {
			return nil
		}
		f.vhosts[name] = &followedVHost{vhost: v}
	}
	return f.vhosts[name]
}

func vhostOf(def catalog.Definition) string {
	switch def := def.(type) {
	case catalog.VHost:
		return def.Name
	case catalog.Permission:
		return def.VHost
	case catalog.TopicPermission:
		return def.VHost
	case catalog.Parameter:
		return def.VHost
	case catalog.Exchange:
		return def.VHost
	case catalog.Queue:
		return def.VHost
	case catalog.Binding:
		return def.VHost
	case catalog.Placement:
		return def.VHost
	}
	return ""
}

// survey notes which vhosts must be locked, and what must be done afterwards.
func (f *following) survey(def catalog.Definition, deleted bool) {
	in := f.in(vhostOf(def))
	switch def := def.(type) {
	case catalog.Member:
		f.members = true
	case catalog.User:
		f.access = true
		if deleted {
			f.users = append(f.users, def.Name)
		}
	case catalog.VHost:
		if in == nil && !deleted {
			in = &followedVHost{vhost: f.broker.newVHost(def.Name), created: true}
			f.vhosts[def.Name] = in
		}
		if in != nil {
			in.dissolved, in.resettled = deleted, !deleted
		}
	case catalog.Permission, catalog.TopicPermission:
		f.access = true
		if in != nil {
			in.regranted = true
		}
	case catalog.Parameter:
		if in != nil {
			in.resettled = true
		}
	}
}

// commit changes the catalog and the topology under the vhosts' locks, so that a proposal never sees one without the other.
func (f *following) commit(commands []catalog.Command) error {
	b := f.broker
	for _, name := range slices.Sorted(maps.Keys(f.vhosts)) {
		v := f.vhosts[name].vhost
		v.mu.Lock()
		defer v.mu.Unlock()
	}
	if err := b.catalog.Apply(commands...); err != nil {
		return err
	}
	if f.members {
		members := catalog.All[catalog.Member](b.catalog)
		f.cluster.mu.Lock()
		f.cluster.members = members
		f.cluster.mu.Unlock()
	}
	if f.access {
		b.forgetVerdicts()
	}
	for name, in := range f.vhosts {
		if in.dissolved {
			in.doomed = in.vhost.dissolve()
		} else if in.resettled {
			def, _ := b.catalog.VHost(name)
			in.vhost.settings.Store(b.newSettings(def, b.parametersByVHost()[name]))
		}
		if in.resettled || in.regranted {
			in.vhost.version++
		}
	}
	for _, command := range commands {
		def, deleted := command.Definition()
		if in := f.vhosts[vhostOf(def)]; in != nil && !in.dissolved {
			if err := f.follow(in, def, deleted); err != nil {
				b.log.Error("cannot follow a change to the definitions", "change", command, "error", err)
			}
		}
	}
	return nil
}

// follow needs VHost.mu. After a snapshot, a queue or an exchange may be put in place of another of its name.
func (f *following) follow(in *followedVHost, def catalog.Definition, deleted bool) error {
	v := in.vhost
	switch def := def.(type) {
	case catalog.Exchange:
		old := v.exchanges[def.Name]
		if old != nil && (deleted || !sameExchange(old.def, def)) {
			in.doomed = v.unlinkExchange(old, in.doomed)
		}
		if !deleted && v.exchanges[def.Name] == nil {
			return v.loadExchange(def)
		}
	case catalog.Queue:
		if old := v.queues[def.Name]; old != nil && (deleted || old.def.ID != def.ID) {
			v.unlinkQueue(old)
			in.doomed = append(in.doomed, old)
		}
		if q := v.queues[def.Name]; q != nil {
			q.setPaused(def.Paused)
			in.changed = append(in.changed, q)
		} else if !deleted {
			v.counters[queuesCreated].Add(1)
			q, err := v.loadQueue(def)
			if err == nil {
				f.cluster.welcome(q)
			}
			return err
		}
	case catalog.Binding:
		if link, err := v.resolve(def); err == nil && deleted && link.exists() {
			link.detach()
		} else if err == nil && !deleted && !link.exists() {
			link.attach()
		}
	case catalog.Placement:
		if q := v.queues[def.Name]; q != nil && !deleted {
			f.cluster.place(q, def)
		}
	}
	return nil
}

func sameExchange(a, b catalog.Exchange) bool {
	return a.Type == b.Type && a.Durable == b.Durable && a.AutoDelete == b.AutoDelete && a.Internal == b.Internal &&
		a.QueueID == b.QueueID && bytes.Equal(a.Arguments, b.Arguments)
}

func (f *following) conclude() {
	b := f.broker
	for _, name := range f.users {
		b.expelUser(name)
	}
	for name, in := range f.vhosts {
		v := in.vhost
		if in.dissolved {
			b.closeVHost(v)
		} else if in.created {
			b.mu.Lock()
			b.vhosts[name] = v
			b.mu.Unlock()
		}
		for _, q := range in.doomed {
			q.destroy()
		}
		for _, q := range in.changed {
			q.redispatch()
		}
		if in.regranted {
			v.revoke()
		}
		if in.resettled {
			v.applyPolicies()
			poke(f.cluster.untended)
		}
	}
	if f.members {
		f.cluster.dialMembers()
		poke(f.cluster.untended)
	}
}

// expelUser follows a user's deletion.
func (b *Broker) expelUser(name string) {
	for _, c := range b.registry.find(func(c *Client) bool { return c.isCatalogUser(name) }) {
		c.Disconnect(fmt.Sprintf("user '%s' is deleted", name))
	}
	for _, v := range b.vhostsNamed("") {
		v.mu.Lock()
		v.version++
		v.mu.Unlock()
	}
}

// closeVHost follows dissolve.
func (b *Broker) closeVHost(v *VHost) {
	for _, c := range b.registry.find(func(c *Client) bool { return c.vhost == v }) {
		c.Disconnect(fmt.Sprintf("vhost '%s' is down", v.name))
	}
	b.retire(v)
}
