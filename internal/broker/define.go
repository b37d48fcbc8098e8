package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/pattern"
	"github.com/leveretmq/leveret/internal/policy"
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

// Amend defines what amend returns. No other Define or Undefine comes between the two.
// In a cluster amend is called again if another node's change has overtaken it.
func (b *Broker) Amend(amend func() ([]catalog.Definition, error)) error {
	return b.define(func(p *plan) error {
		defs, err := amend()
		if err != nil {
			return err
		}
		defs = slices.Clone(defs)
		slices.SortStableFunc(defs, func(a, b catalog.Definition) int { return cmp.Compare(rank(a), rank(b)) })
		for _, def := range defs {
			if err := p.add(def); err != nil {
				return err
			}
		}
		return p.addTopologies()
	})
}

// define carries out an operator's plan, and blocks until that is durable.
func (b *Broker) define(fill func(*plan) error) error {
	err := b.agree(func() (Proposal, error) {
		b.defining.Lock()
		defer b.defining.Unlock()
		return b.propose(func(c *change) error {
			return fill(&plan{broker: b, change: c, vhosts: map[string]*vhostPlan{}, users: map[string]bool{}})
		})
	})
	if err != nil {
		return err
	}
	return b.syncIfDirty()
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

// plan checks an operator's definitions, each against those before it, and adds them to a change.
type plan struct {
	broker *Broker
	change *change
	vhosts map[string]*vhostPlan
	users  map[string]bool // those that it defines
}

// vhostPlan is the part of a plan that falls in one vhost.
type vhostPlan struct {
	vhost *VHost // of a new one, a stand-in that nothing else can reach
	def   catalog.VHost
	// parameters are the new ones, by component and name.
	parameters map[[2]string]catalog.Parameter
	topology   []catalog.Definition // bindings last

	created, redefined bool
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
		if err = policy.CheckParameter(def); err == nil {
			err = p.setParameter(def)
		}
	default:
		return amqperr.Preconditionf("cannot define a %T", def)
	}
	p.change.put(def, true)
	return err
}

func (p *plan) addTopology(vhost string, def catalog.Definition) error {
	in, err := p.in(vhost)
	if err == nil {
		in.topology = append(in.topology, def)
	}
	return err
}

func (p *plan) addVHost(def catalog.VHost) error {
	if def.Name == "" {
		return amqperr.Preconditionf("a vhost needs a name")
	}
	if err := cmp.Or(checkShort("vhost name", def.Name), policy.CheckDefaultQueueType(def.DefaultQueueType)); err != nil {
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

func checkUser(def catalog.User) error {
	if def.Name == "" {
		return amqperr.Preconditionf("a user needs a name")
	}
	if !slices.Contains([]string{"", catalog.HashSHA256, catalog.HashSHA512, catalog.HashMD5}, def.HashAlgorithm) {
		return amqperr.Preconditionf("unsupported password hashing algorithm '%s' for user '%s'", def.HashAlgorithm, def.Name)
	}
	return policy.CheckLimitNames(def.Limits, auth.LimitConnections, auth.LimitChannels)
}

func (p *plan) addGrant(vhost, user string, patterns ...string) error {
	if _, err := p.in(vhost); err != nil {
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

// addTopologies comes last. It locks the vhosts, so that no client changes a topology between its check and its change.
func (p *plan) addTopologies() error {
	stored := sync.OnceValue(p.broker.parametersByVHost)
	for _, name := range slices.Sorted(maps.Keys(p.vhosts)) {
		in := p.vhosts[name]
		if len(in.topology) == 0 {
			continue
		}
		t := topologyPlan{
			change: p.change, vhost: in.vhost, settings: in.settings(stored),
			exchanges: map[string]*Exchange{}, queues: map[string]catalog.Queue{},
		}
		if !in.created {
			p.change.lock(in.vhost)
		}
		for _, def := range in.topology {
			if err := t.add(def); err != nil {
				return err
			}
		}
	}
	return nil
}

// settings returns those that the vhost will have.
func (in *vhostPlan) settings(stored func() map[string][]catalog.Parameter) *policy.Settings {
	if !in.redefined && len(in.parameters) == 0 {
		return in.vhost.settings.Load()
	}
	parameters := slices.DeleteFunc(stored()[in.def.Name], func(p catalog.Parameter) bool {
		_, replaced := in.parameters[[2]string{p.Component, p.Name}]
		return replaced
	})
	return in.vhost.broker.newSettings(in.def, slices.AppendSeq(parameters, maps.Values(in.parameters)))
}

// Undefine deletes the vhost, user, permission, topic permission or parameter with a definition's
// key, and closes the connections of a vhost or a user. It blocks until that is durable.
func (b *Broker) Undefine(def catalog.Definition) error {
	return b.define(func(p *plan) error {
		p.change.delete(def, true)
		return p.checkDeletion(def)
	})
}

func (p *plan) checkDeletion(def catalog.Definition) error {
	b := p.broker
	switch def := def.(type) {
	case catalog.VHost:
		in, err := p.in(def.Name)
		if err == nil && in.def.Protected {
			return fmt.Errorf("virtual host '%s' is %w", def.Name, ErrProtected)
		}
		return err
	case catalog.User:
		return mustExist(b, def, "user "+def.Name)
	case catalog.Permission:
		return cmp.Or(p.addGrant(def.VHost, def.User), mustExist(b, def, "permission"))
	case catalog.TopicPermission:
		return cmp.Or(p.addGrant(def.VHost, def.User), mustExist(b, def, "topic permission"))
	case catalog.Parameter:
		return cmp.Or(p.setParameter(def), mustExist(b, def, "parameter"))
	}
	return amqperr.Preconditionf("cannot undefine a %T", def)
}

func mustExist[T catalog.Definition](b *Broker, def T, what string) error {
	if _, ok := catalog.Get(b.catalog, def); !ok {
		return amqperr.Errorf(frame.NotFound, "%s not found", what)
	}
	return nil
}
