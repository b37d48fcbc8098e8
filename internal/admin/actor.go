package admin

import (
	"context"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
)

// Role is a set of operations that a user's tags open.
type Role uint8

// The roles. Every Actor has Management.
const (
	Management Role = iota
	Policymaker
	Monitoring
	Administrator
)

var roles = [...]struct {
	tags    []string
	refusal Denied
}{
	Management:    {[]string{"administrator", "monitoring", "policymaker", "management"}, "Not management user"},
	Policymaker:   {[]string{"administrator", "policymaker"}, deniedObject},
	Monitoring:    {[]string{"administrator", "monitoring"}, "Not monitor user"},
	Administrator: {[]string{"administrator"}, "Not administrator user"},
}

// Actor is somebody who has been let in, for the length of one request.
type Actor struct {
	service   *Service
	broker    *broker.Broker
	ctx       context.Context // the request's, which bounds questions to an outside backend
	principal auth.Principal
	operator  bool
	members   []cluster.Member // once looked up
}

var operatorPrincipal = &auth.Summary{User: "rmq-cli", Roles: []string{"administrator"}}

// Operator returns the owner of the broker's process, who may do anything in any vhost.
func (s *Service) Operator() *Actor {
	return &Actor{service: s, broker: s.broker, ctx: context.Background(), principal: operatorPrincipal, operator: true}
}

// Login admits a user who has the Management role.
func (s *Service) Login(ctx context.Context, credentials auth.Credentials) (*Actor, error) {
	p, err := s.broker.Auth().Login(ctx, credentials)
	if err != nil {
		s.log.Warn("HTTP access denied", "reason", err)
		return nil, ErrLogin
	}
	return s.admit(ctx, p)
}

// Resume is Login for the principal of an earlier one, for as long as its credentials hold.
func (s *Service) Resume(ctx context.Context, earlier auth.Principal, fromLoopback bool) (*Actor, error) {
	p, err := s.broker.Auth().Resume(ctx, earlier, fromLoopback)
	if err != nil {
		return nil, ErrLogin
	}
	return s.admit(ctx, p)
}

func (s *Service) admit(ctx context.Context, p auth.Principal) (*Actor, error) {
	a := &Actor{service: s, broker: s.broker, ctx: ctx, principal: p}
	if err := a.Require(Management); err != nil {
		return nil, err
	}
	return a, nil
}

// Principal returns what Resume needs.
func (a *Actor) Principal() auth.Principal { return a.principal }

// Name returns the user's name.
func (a *Actor) Name() string { return a.principal.Name() }

// Tags returns the user's tags.
func (a *Actor) Tags() []string { return a.principal.Tags() }

// InCatalog reports whether the actor is a user of the catalog, who can be given permissions there.
func (a *Actor) InCatalog() bool { return auth.InCatalog(a.principal) }

// Has reports whether the actor has a role.
func (a *Actor) Has(r Role) bool {
	return slices.ContainsFunc(a.Tags(), func(tag string) bool { return slices.Contains(roles[r].tags, tag) })
}

// Require refuses an actor who lacks a role.
func (a *Actor) Require(r Role) error {
	if !a.Has(r) {
		return roles[r].refusal
	}
	return nil
}

// canSee reports whether the actor may look at what is in a vhost.
func (a *Actor) canSee(vhost string) bool {
	return a.Has(Administrator) || a.mayUse(vhost)
}

func (a *Actor) mayUse(vhost string) bool { return a.principal.Rights(a.ctx, vhost) != nil }

// checkVisible refuses a vhost that is missing or that the actor does not see.
func (a *Actor) checkVisible(vhost string) error {
	switch {
	case a.broker.VHost(vhost) == nil:
		return ErrNotFound
	case !a.canSee(vhost):
		return deniedVHost
	}
	return nil
}

// listVisible lists what the actor sees of one vhost or, for "", of all. It leaves the slice from list unchanged.
func listVisible[T any](a *Actor, vhost string, list func(vhost string) []T, vhostOf func(T) string) ([]T, error) {
	if vhost != "" {
		if err := a.checkVisible(vhost); err != nil {
			return nil, err
		}
	}
	all := list(vhost)
	if vhost != "" || a.Has(Administrator) {
		return all, nil
	}
	var kept []T
	last, allowed := "", false
	for _, item := range all {
		if in := vhostOf(item); in != last {
			last, allowed = in, a.canSee(in)
		}
		if allowed {
			kept = append(kept, item)
		}
	}
	return kept, nil
}

// asClient runs do as a client of a vhost. Even an administrator needs permissions there.
func (a *Actor) asClient(vhost string, do func(*broker.Client) error) (err error) {
	if a.broker.VHost(vhost) == nil {
		return errNoVHost
	}
	var client *broker.Client
	if a.operator {
		client, err = a.broker.Operator(vhost)
	} else {
		client, err = a.broker.Connect(a.ctx, a.principal, vhost)
	}
	if err != nil {
		return deniedVHost
	}
	defer client.Close()
	return do(client)
}

// CheckLimits refuses a user who could not open another connection to a vhost. It leaves any other refusal to the operation itself.
func (a *Actor) CheckLimits(vhost string) error {
	if a.operator {
		return nil
	}
	client, err := a.broker.Connect(a.ctx, a.principal, vhost)
	if err == nil && client.AtLimit() {
		return Denied("A limit on the connections or channels of the virtual host or the user is reached")
	}
	return nil
}

// change is act for a change to the topology, which it makes durable.
func (a *Actor) change(vhost string, do func(*broker.Client) error) error {
	if err := a.asClient(vhost, do); err != nil {
		return err
	}
	return a.broker.SyncDefinitions()
}

// audit logs a change that has succeeded, and returns err.
func (a *Actor) audit(err error, what string, attributes ...any) error {
	if err == nil {
		a.service.log.Info(what, append(attributes, "by", a.Name())...)
	}
	return err
}
