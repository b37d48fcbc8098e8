package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/pattern"
)

// Catalog returns the definitions, for reading only. Changes go through Define and Undefine.
func (b *Broker) Catalog() *catalog.Catalog { return b.catalog }

// Define checks definitions, which may come in any order, and then applies all
// of them or none, also across a crash. It blocks until they are durable.
//
// A vhost, user, permission or parameter replaces the one with its key. An exchange,
// queue or binding that exists is left as it is, and one with a reserved name is skipped.
func (b *Broker) Define(defs ...catalog.Definition) error {
	return b.Amend(func() ([]catalog.Definition, error) { return defs, nil })
}

// Amend defines what change returns. No other Define or Undefine comes between the two.
// In a cluster change is called again if another node's has overtaken it.
func (b *Broker) Amend(change func() ([]catalog.Definition, error)) error {
	return b.agree(func() error { return b.amend(change) })
}

func (b *Broker) amend(change func() ([]catalog.Definition, error)) error {
	b.defining.Lock()
	defer b.defining.Unlock()
	defs, err := change()
	if err != nil {
		return err
	}
	p := plan{broker: b, vhosts: map[string]*vhostPlan{}, users: map[string]bool{}}
	defs = slices.Clone(defs)
	slices.SortStableFunc(defs, func(a, b catalog.Definition) int { return cmp.Compare(rank(a), rank(b)) })
	for _, def := range defs {
		if err := p.add(def); err != nil {
			return err
		}
	}
	return p.carryOut()
}

// rank puts a definition after those that it may refer to.
func rank(def catalog.Definition) int {
	switch def.(type) {
	case catalog.VHost, catalog.User:
		return 0
	case catalog.Binding:
		return 2
	}
	return 1
}

// plan is a change to the definitions that has not taken effect.
type plan struct {
	broker   *Broker
	commands []catalog.Command
	vhosts   map[string]*vhostPlan
	users    map[string]bool // those that it defines
}

// vhostPlan is the part of a plan that falls in one vhost.
type vhostPlan struct {
	vhost    *VHost
	def      catalog.VHost
	settings *settings
	// parameters are the new ones, by component and name. One without a value is deleted.
	parameters map[[2]string]catalog.Parameter
	topology   topologyPlan

	created, redefined, grantsChange bool
}

func (p *plan) in(name string) (*vhostPlan, error) {
	if in := p.vhosts[name]; in != nil {
		return in, nil
	}
	v := p.broker.VHost(name)
	if v == nil {
		return nil, amqperr.Errorf(frame.NotFound, "vhost %s not found", name)
	}
	def, _ := p.broker.catalog.VHost(name)
	p.vhosts[name] = &vhostPlan{vhost: v, def: def, parameters: map[[2]string]catalog.Parameter{}}
	return p.vhosts[name], nil
}

func (p *plan) add(def catalog.Definition) (err error) {
	switch def := def.(type) {
	case catalog.Exchange:
		return p.addTopology(def.VHost, def)
	case catalog.Queue:
		return p.addTopology(def.VHost, def)
	case catalog.Binding:
		return p.addTopology(def.VHost, def)
	case catalog.VHost:
		err = p.addVHost(def)
	case catalog.User:
		p.users[def.Name], err = true, checkUser(def)
	case catalog.Permission:
		err = p.addGrant(def.VHost, def.User, def.Configure, def.Write, def.Read)
	case catalog.TopicPermission:
		err = p.addGrant(def.VHost, def.User, auth.ExpandTopicPattern(def.Write, def.User, def.VHost), auth.ExpandTopicPattern(def.Read, def.User, def.VHost))
	case catalog.Parameter:
		if err = checkParameter(def); err == nil {
			err = p.setParameter(def)
		}
	default:
		return amqperr.Preconditionf("cannot define a %T", def)
	}
	p.commands = append(p.commands, catalog.Put(def))
	return err
}

func (p *plan) addTopology(vhost string, def catalog.Definition) error {
	in, err := p.in(vhost)
	if err == nil {
		in.topology.defs = append(in.topology.defs, def)
	}
	return err
}

func (p *plan) addVHost(def catalog.VHost) error {
	if def.Name == "" {
		return amqperr.Preconditionf("a vhost needs a name")
	}
	if err := cmp.Or(checkShort("vhost name", def.Name), checkDefaultQueueType(def.DefaultQueueType)); err != nil {
		return err
	}
	in, missing := p.in(def.Name)
	if missing != nil {
		in = &vhostPlan{vhost: p.broker.newVHost(def.Name), parameters: map[[2]string]catalog.Parameter{}, created: true}
		p.vhosts[def.Name] = in
	}
	in.def, in.redefined = def, true
	return nil
}

func checkDefaultQueueType(name string) error {
	if !slices.Contains([]string{"", "undefined", "classic", "quorum"}, name) {
		return amqperr.Preconditionf("unsupported default queue type '%s'; use classic or quorum", name)
	}
	return nil
}

func checkUser(def catalog.User) error {
	if def.Name == "" {
		return amqperr.Preconditionf("a user needs a name")
	}
	if !slices.Contains([]string{"", catalog.HashSHA256, catalog.HashSHA512, catalog.HashMD5}, def.HashAlgorithm) {
		return amqperr.Preconditionf("unsupported password hashing algorithm '%s' for user '%s'", def.HashAlgorithm, def.Name)
	}
	for key, n := range def.Limits {
		if key != limitConnections && key != limitChannels {
			return amqperr.Preconditionf("Unrecognised terms %s in user-limits", erlangPairs(map[string]any{key: n}))
		}
	}
	return nil
}

func (p *plan) addGrant(vhost, user string, patterns ...string) error {
	in, err := p.in(vhost)
	if err != nil {
		return err
	}
	if _, ok := p.broker.catalog.User(user); !ok && !p.users[user] {
		return amqperr.Errorf(frame.NotFound, "user %s not found", user)
	}
	for _, text := range patterns {
		if _, err := pattern.Compile(text); err != nil {
			return amqperr.Preconditionf("invalid_regexp: %.200q: %s", text, err)
		}
	}
	in.grantsChange = true
	return nil
}

func (p *plan) setParameter(def catalog.Parameter) error {
	if def.VHost == "" && def.Component == "" {
		return nil
	}
	in, err := p.in(def.VHost)
	if err == nil {
		in.parameters[[2]string{def.Component, def.Name}] = def
	}
	return err
}

func (p *plan) carryOut() error {
	b := p.broker
	vhosts := slices.SortedFunc(maps.Values(p.vhosts), func(a, b *vhostPlan) int { return strings.Compare(a.def.Name, b.def.Name) })
	stored := b.parametersByVHost()
	for _, in := range vhosts {
		in.planSettings(stored[in.def.Name])
	}
	if err := p.commit(vhosts); err != nil {
		return err
	}
	for _, in := range vhosts {
		if in.created {
			b.mu.Lock()
			b.vhosts[in.def.Name] = in.vhost
			b.mu.Unlock()
		}
		if in.grantsChange {
			in.vhost.revoke()
		}
	}
	// A new limit drops messages, which must not outlast a policy that a crash forgets.
	err := b.SyncDefinitions()
	for _, in := range vhosts {
		if len(in.parameters) > 0 {
			in.vhost.applyPolicies()
		}
	}
	return err
}

func (in *vhostPlan) planSettings(stored []catalog.Parameter) {
	in.settings = in.vhost.settings.Load()
	if !in.redefined && len(in.parameters) == 0 {
		return
	}
	parameters := slices.DeleteFunc(stored, func(p catalog.Parameter) bool {
		_, replaced := in.parameters[[2]string{p.Component, p.Name}]
		return replaced
	})
	for _, p := range in.parameters {
		if p.Value != nil {
			parameters = append(parameters, p)
		}
	}
	in.settings = in.vhost.broker.newSettings(in.def, parameters)
}

// commit locks the vhosts, which are sorted, so that no client changes a topology between its check and its change.
func (p *plan) commit(vhosts []*vhostPlan) error {
	for _, in := range vhosts {
		in.vhost.mu.Lock()
		defer in.vhost.mu.Unlock()
		if err := in.topology.check(in.vhost, in.settings); err != nil {
			return err
		}
		p.commands = append(p.commands, in.topology.commands...)
	}
	if err := p.broker.define(p.commands...); err != nil {
		return err
	}
	p.broker.forgetVerdicts()
	for _, in := range vhosts {
		in.vhost.settings.Store(in.settings)
		in.vhost.version++
		in.topology.install(in.vhost)
	}
	return nil
}

// Undefine deletes the vhost, user, permission, topic permission or parameter with a definition's
// key, and closes the connections of a vhost or a user. It blocks until that is durable.
func (b *Broker) Undefine(def catalog.Definition) error {
	return b.agree(func() error { return b.undefine(def) })
}

func (b *Broker) undefine(def catalog.Definition) error {
	b.defining.Lock()
	defer b.defining.Unlock()
	p := plan{broker: b, vhosts: map[string]*vhostPlan{}, commands: []catalog.Command{catalog.Delete(def)}}
	var err error
	switch def := def.(type) {
	case catalog.VHost:
		return b.deleteVHost(def.Name)
	case catalog.User:
		return b.deleteUser(def.Name)
	case catalog.Permission:
		err = cmp.Or(p.addGrant(def.VHost, def.User), mustExist(b, def, "permission"))
	case catalog.TopicPermission:
		err = cmp.Or(p.addGrant(def.VHost, def.User), mustExist(b, def, "topic permission"))
	case catalog.Parameter:
		def.Value = nil
		err = cmp.Or(p.setParameter(def), mustExist(b, def, "parameter"))
	default:
		err = amqperr.Preconditionf("cannot undefine a %T", def)
	}
	if err != nil {
		return err
	}
	return p.carryOut()
}

func mustExist[T catalog.Definition](b *Broker, def T, what string) error {
	if _, ok := catalog.Get(b.catalog, def); !ok {
		return amqperr.Errorf(frame.NotFound, "%s not found", what)
	}
	return nil
}

func (b *Broker) deleteUser(name string) error {
	def := catalog.User{Name: name}
	if err := mustExist(b, def, "user "+name); err != nil {
		return err
	}
	if err := b.define(catalog.Delete(def)); err != nil {
		return err
	}
	b.forgetVerdicts()
	b.expelUser(name)
	return b.SyncDefinitions()
}

func (b *Broker) deleteVHost(name string) error {
	v := b.VHost(name)
	if v == nil {
		return amqperr.Errorf(frame.NotFound, "vhost %s not found", name)
	}
	if def, _ := b.catalog.VHost(name); def.Protected {
		return fmt.Errorf("virtual host '%s' is %w", name, ErrProtected)
	}
	var queues []*Queue
	v.mu.Lock()
	err := b.define(catalog.Delete(catalog.VHost{Name: name}))
	if err == nil {
		queues = v.dissolve()
	}
	v.mu.Unlock()
	if err != nil {
		return err
	}
	b.closeVHost(v)
	for _, q := range queues {
		q.destroy()
	}
	return b.SyncDefinitions()
}

// dissolve needs mu. It follows the vhost's deletion from the catalog, and returns its queues, which nothing can reach any more.
func (v *VHost) dissolve() []*Queue {
	v.deleted.Store(true)
	v.broker.forgetVerdicts()
	v.counters[queuesDeleted].Add(uint64(len(v.queues)))
	queues := slices.Collect(maps.Values(v.queues))
	for _, x := range v.exchanges {
		queues = x.appendHiddenQueue(queues)
	}
	clear(v.queues)
	clear(v.exchanges)
	v.version++
	v.roster.tracking = false
	v.broker.watch.settingsChanged()
	return queues
}
