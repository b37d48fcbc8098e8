package admin

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

// VHostSettings are a vhost as the API and definitions files give one. Nil fields were left out.
type VHostSettings struct {
	Description      *string `json:"description,omitempty"`
	Tags             Tags    `json:"tags"`
	DefaultQueueType *string `json:"default_queue_type,omitempty"`
	Tracing          *Flag   `json:"tracing,omitempty"`
}

// applyTo changes what the settings name.
func (s VHostSettings) applyTo(v catalog.VHost) catalog.VHost {
	if s.Description != nil {
		v.Description = *s.Description
	}
	if s.Tags != nil {
		v.Tags = s.Tags
	}
	if s.DefaultQueueType != nil {
		v.DefaultQueueType = *s.DefaultQueueType
	}
	if s.Tracing != nil {
		v.Tracing = bool(*s.Tracing)
	}
	return v
}

// vhostMetadata is the metadata of a vhost in a definitions file. As in RabbitMQ, no other part of a file changes its protection.
type vhostMetadata struct {
	VHostSettings
	Protected *Flag `json:"protected_from_deletion,omitempty"`
}

func (m vhostMetadata) applyTo(v catalog.VHost) catalog.VHost {
	if m.Protected != nil {
		v.Protected = bool(*m.Protected)
	}
	return m.VHostSettings.applyTo(v)
}

// VHosts lists the vhosts in which the actor has permissions or, to a monitor, all.
func (a *Actor) VHosts() []catalog.VHost {
	return slices.DeleteFunc(catalog.All[catalog.VHost](a.broker.Catalog()), func(v catalog.VHost) bool { return !a.Has(Monitoring) && !a.canSee(v.Name) })
}

// VHost finds a vhost.
func (a *Actor) VHost(name string) (catalog.VHost, error) {
	return find(a, Administrator, catalog.VHost{Name: name})
}

// PutVHost creates a vhost, or changes what the settings name. As in RabbitMQ, a user who creates one may do anything in it.
func (a *Actor) PutVHost(name string, settings VHostSettings, when Condition) (created bool, err error) {
	if err := a.Require(Administrator); err != nil {
		return false, err
	}
	err = a.broker.Amend(func() ([]catalog.Definition, error) {
		vhost, exists := a.broker.Catalog().VHost(name)
		vhost.Name = name
		created = !exists
		defs := []catalog.Definition{settings.applyTo(vhost)}
		if created && a.InCatalog() {
			defs = append(defs, fullPermission(name, a.Name()))
		}
		return defs, when.check(exists)
	})
	return created, a.audit(err, "set a vhost", "vhost", name)
}

func fullPermission(vhost, user string) catalog.Permission {
	return catalog.Permission{VHost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"}
}

// ProtectVHost forbids the deletion of a vhost, or allows it again.
func (a *Actor) ProtectVHost(name string, protected bool) error {
	err := a.broker.Amend(func() ([]catalog.Definition, error) {
		vhost, err := a.VHost(name)
		vhost.Protected = protected
		return []catalog.Definition{vhost}, err
	})
	return a.audit(err, "set a vhost's protection from deletion", "vhost", name, "protected", protected)
}

// DeleteVHost deletes a vhost with all that is in it, and closes its connections. It can fail with broker.ErrProtected.
func (a *Actor) DeleteVHost(name string) error {
	return a.audit(a.remove(Administrator, catalog.VHost{Name: name}), "deleted a vhost", "vhost", name)
}

// VHostLimits are the limits of one vhost.
type VHostLimits struct {
	VHost  string
	Limits Limits
}

func limitsKey(vhost string) catalog.Parameter {
	return catalog.Parameter{VHost: vhost, Component: policy.ComponentVHostLimits, Name: policy.VHostLimitsName}
}

func limitsParameter(vhost string, limits Limits) catalog.Parameter {
	p := limitsKey(vhost)
	p.Value, _ = json.Marshal(limits) // names and integers always marshal
	return p
}

func (a *Actor) limitsOf(vhost string) (limits Limits) {
	if p, ok := catalog.Get(a.broker.Catalog(), limitsKey(vhost)); ok {
		_ = json.Unmarshal(p.Value, &limits) // the broker checked it before storing it
	}
	return limits
}

// VHostLimits lists the vhosts that have limits: one, or for "" all that VHosts lists.
func (a *Actor) VHostLimits(vhost string) ([]VHostLimits, error) {
	visible := vhost == "" || a.Has(Monitoring) && a.broker.VHost(vhost) != nil
	if err := a.checkVisible(vhost); err != nil && !visible {
		return nil, err
	}
	var all []VHostLimits
	for _, v := range a.VHosts() {
		if limits := a.limitsOf(v.Name); len(limits) > 0 && (vhost == "" || v.Name == vhost) {
			all = append(all, VHostLimits{v.Name, limits})
		}
	}
	return all, nil
}

var errNoLimitLeft = errors.New("no limit is left")

// SetVHostLimit sets a limit or, with a nil value, clears it.
func (a *Actor) SetVHostLimit(vhost, limit string, value *int64) error {
	err := a.broker.Amend(func() ([]catalog.Definition, error) {
		if _, err := a.VHost(vhost); err != nil {
			return nil, err
		}
		limits, err := a.limitsOf(vhost).with(limit, value, "max-connections", "max-queues")
		if err == nil && len(limits) == 0 {
			err = errNoLimitLeft
		}
		return []catalog.Definition{limitsParameter(vhost, limits)}, err
	})
	if errors.Is(err, errNoLimitLeft) {
		err = a.remove(Administrator, limitsKey(vhost))
		if errors.Is(err, ErrNotFound) {
			err = nil
		}
	}
	return a.audit(err, "set a vhost's limit", "vhost", vhost, "limit", limit)
}
