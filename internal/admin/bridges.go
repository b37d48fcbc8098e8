package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/bridge"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/catalog"
)

// checkBridge validates a shovel or an upstream. A URI with no host needs no login, so it may name only a vhost in which the actor has permissions.
func (a *Actor) checkBridge(p catalog.Parameter) error {
	if plugin := bridge.Needs(p.Component); !a.broker.FeatureEnabled(plugin) {
		return Invalidf("Validation failed\n\ncomponent %s not found: enable the plugin %s\n", p.Component, plugin)
	}
	addresses, err := spec.Check(p.VHost, p.Component, p.Name, p.Value)
	if err != nil {
		return Invalidf("Validation failed\n\n%v\n", err)
	}
	if p.Component == spec.ComponentShovel { // an import may store one that cannot run, so that the rest of its file is not refused
		shovel, _ := spec.ParseShovel(p.Name, p.Value) // it has been checked
		if err := shovel.CheckProtocols(); err != nil {
			return Invalidf("Validation failed\n\n%v\n", err)
		}
	}
	for _, address := range addresses {
		if address.Host == "" && !a.operator && !a.mayUse(address.VHost) {
			return Invalidf("Validation failed\n\nuser %q may not connect to vhost %q\n", a.Name(), address.VHost)
		}
	}
	return nil
}

// Links lists the shovels, or else the federation links, of a vhost or for "" of all that the actor sees.
func (a *Actor) Links(vhost string, shovels bool) ([]bridge.Status, error) {
	if err := a.Require(Monitoring); err != nil {
		return nil, err
	}
	return listVisible(a, vhost, func(vhost string) []bridge.Status { return a.service.links(vhost, shovels) }, func(s bridge.Status) string { return s.VHost })
}

func (s *Service) links(vhost string, shovels bool) []bridge.Status {
	if s.bridges == nil {
		return nil
	}
	return slices.DeleteFunc(s.bridges.Statuses(), func(link bridge.Status) bool {
		return vhost != "" && link.VHost != vhost || (link.Kind == bridge.Shovel) != shovels
	})
}

// RestartLink has the shovel of a name, or else the federation link of an id, connect afresh.
func (a *Actor) RestartLink(vhost, which string, shovel bool) error {
	if err := cmp.Or(a.Require(Monitoring), a.checkAccess(Policymaker, vhost)); err != nil {
		return err
	}
	for _, link := range a.service.links(vhost, shovel) {
		if (shovel && link.Name == which || !shovel && link.ID == which) && a.service.bridges.Restart(link.ID) {
			return a.audit(nil, "restarted a link", "vhost", vhost, string(link.Kind), link.Name)
		}
	}
	return ErrNotFound
}

// ErrProtectedShovel is the refusal to delete a shovel that is marked internal.
var ErrProtectedShovel = errors.New("the shovel is protected; delete it with --force, or clear its parameter")

// Shovel returns a shovel's parameter. As in RabbitMQ, asking for it as a shovel takes the monitoring role too.
func (a *Actor) Shovel(vhost, name string) (catalog.Parameter, error) {
	if err := a.Require(Monitoring); err != nil {
		return catalog.Parameter{}, err
	}
	return a.Parameter(catalog.Parameter{VHost: vhost, Component: spec.ComponentShovel, Name: name})
}

// DeleteShovel spares a protected shovel, which DeleteParameter does not.
func (a *Actor) DeleteShovel(vhost, name string) error {
	stored, err := a.Shovel(vhost, name)
	if err != nil {
		return err
	}
	shovel, _ := spec.ParseShovel(name, stored.Value) // one that is invalid can be deleted too
	if shovel.Internal {
		return ErrProtectedShovel
	}
	return a.DeleteParameter(stored)
}

// Defaults lists what the node made for itself at its first start, and nobody has changed.
func (a *Actor) Defaults() ([]catalog.Definition, error) {
	if err := a.Require(Administrator); err != nil {
		return nil, err
	}
	return a.broker.Defaults(), nil
}

// Pull moves the messages of the queue of the same name at a URI into a queue. See bridge.Manager.Pull.
// The URI gives origin its address. An error is a refusal to begin. How the pull itself ended is in the result.
func (a *Actor) Pull(ctx context.Context, vhost, queue, uri string, origin bridge.Origin, report func(bridge.Pulled)) (result bridge.Pulled, err error) {
	if err := a.checkAccess(Administrator, vhost); err != nil {
		return result, err
	}
	q := a.broker.Queue(vhost, queue)
	if q == nil || a.service.bridges == nil {
		return result, ErrNotFound
	}
	from, err := spec.ParseAddress(uri, vhost)
	if err != nil {
		return result, Invalidf("uri is not a valid URI: %v", err)
	} else if from.Host == "" {
		return result, Invalidf("uri must name the host of another broker")
	}
	origin.Address = from
	origin.AutoDelete = origin.AutoDelete || q.Info().AutoDelete
	result = a.service.bridges.Pull(ctx, origin, vhost, queue, report)
	return result, a.audit(nil, "pulled messages", "vhost", vhost, "queue", queue, "from", from.String(), "messages", result.Moved)
}
