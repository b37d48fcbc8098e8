package admin

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/policy"
)

// The global parameters that name the cluster.
const (
	clusterNameParameter = catalog.ClusterNameParameter
	clusterIDParameter   = "internal_cluster_id"
)

// writerOf keeps a policymaker from lifting, by way of parameters, what an administrator has imposed.
func writerOf(component string) Role {
	if component == policy.ComponentOperatorPolicy || component == policy.ComponentVHostLimits {
		return Administrator
	}
	return Policymaker
}

// checkAccess refuses an actor who lacks a role, or who does not see the vhost, if there is one.
func (a *Actor) checkAccess(r Role, vhost string) error {
	if err := a.Require(r); err != nil || vhost == "" {
		return err
	}
	return a.checkVisible(vhost)
}

// Parameters lists the parameters of a component in a vhost, policies aside. An empty name matches all.
func (a *Actor) Parameters(component, vhost string) ([]catalog.Parameter, error) {
	if err := a.checkAccess(Policymaker, vhost); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalog.All[catalog.Parameter](a.broker.Catalog()), func(p catalog.Parameter) bool {
		return p.VHost == "" || vhost != "" && p.VHost != vhost || !a.canSee(p.VHost) ||
			p.Component != component && (component != "" || p.Component == policy.ComponentPolicy)
	}), nil
}

// GlobalParameters lists the parameters that belong to no vhost.
func (a *Actor) GlobalParameters() ([]catalog.Parameter, error) {
	if err := a.Require(Policymaker); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalog.All[catalog.Parameter](a.broker.Catalog()), func(p catalog.Parameter) bool { return p.VHost != "" }), nil
}

// Parameter finds the parameter, policy or global parameter that has the key fields of key.
func (a *Actor) Parameter(key catalog.Parameter) (catalog.Parameter, error) {
	if err := a.checkAccess(Policymaker, key.VHost); err != nil {
		return catalog.Parameter{}, err
	}
	return find(a, Policymaker, key)
}

// PutParameter sets a parameter, policy or global parameter. Its value may hold a secret, so it is not logged.
func (a *Actor) PutParameter(p catalog.Parameter) (created bool, err error) {
	role := writerOf(p.Component)
	if err := a.Require(role); err != nil {
		return false, err
	}
	if p.VHost != "" && a.broker.VHost(p.VHost) == nil {
		return false, errNoVHost
	}
	if err = cmp.Or(a.checkAccess(role, p.VHost), a.checkBridge(p)); err == nil {
		created, err = put(a, role, p)
	}
	return created, a.audit(err, "set a parameter", "vhost", p.VHost, "component", p.Component, "name", p.Name)
}

// DeleteParameter deletes a parameter, policy or global parameter.
func (a *Actor) DeleteParameter(key catalog.Parameter) error {
	role := writerOf(key.Component)
	err := a.checkAccess(role, key.VHost)
	if err == nil {
		err = a.remove(role, key)
	}
	return a.audit(err, "cleared a parameter", "vhost", key.VHost, "component", key.Component, "name", key.Name)
}

// Policies lists the policies, or the operator policies, of a vhost or for "" of all that the actor sees.
func (a *Actor) Policies(vhost string, operator bool) ([]policy.Policy, error) {
	list := func(vhost string) []policy.Policy { return a.broker.Policies(vhost, operator) }
	return listVisible(a, vhost, list, func(p policy.Policy) string { return p.VHost })
}

// Policy finds a policy or an operator policy.
func (a *Actor) Policy(vhost, name string, operator bool) (policy.Policy, error) {
	if err := a.checkAccess(writerOf(PolicyComponent(operator)), vhost); err != nil {
		return policy.Policy{}, err
	}
	for _, p := range a.broker.Policies(vhost, operator) {
		if p.Name == name {
			return p, nil
		}
	}
	return policy.Policy{}, ErrNotFound
}

// PolicyComponent returns the component of the parameters that hold policies or operator policies.
func PolicyComponent(operator bool) string {
	if operator {
		return policy.ComponentOperatorPolicy
	}
	return policy.ComponentPolicy
}

// PolicySettings are a policy as the API and definitions files give one.
type PolicySettings struct {
	Pattern    *string         `json:"pattern"`
	ApplyTo    string          `json:"apply-to"`
	Definition json.RawMessage `json:"definition"`
	Priority   Number          `json:"priority"`
}

// Parameter returns the parameter that holds the policy.
func (s PolicySettings) Parameter(vhost, name string, operator bool) (catalog.Parameter, error) {
	if s.Pattern == nil || s.Definition == nil {
		return catalog.Parameter{}, Invalidf("policy '%s' needs a pattern and a definition", name)
	}
	if s.ApplyTo == "" {
		s.ApplyTo = "all"
	}
	value, err := json.Marshal(s)
	return catalog.Parameter{VHost: vhost, Component: PolicyComponent(operator), Name: name, Value: value}, err
}

func textParameter(name, text string) catalog.Parameter {
	value, _ := json.Marshal(text) // a string always marshals
	return catalog.Parameter{Name: name, Value: value}
}

func (s *Service) globalText(name string) (text string, ok bool) {
	p, ok := catalog.Get(s.broker.Catalog(), catalog.Parameter{Name: name})
	ok = ok && json.Unmarshal(p.Value, &text) == nil
	return text, ok
}

func (s *Service) ensureClusterID() error {
	if _, ok := s.globalText(clusterIDParameter); ok {
		return nil
	}
	return s.broker.Define(textParameter(clusterIDParameter, broker.UniqueName("rabbitmq-cluster-id-")))
}

// ClusterID returns the name that the cluster got at its first start.
func (a *Actor) ClusterID() string {
	id, _ := a.service.globalText(clusterIDParameter)
	return id
}

// ClusterName returns the name that has been set, or else the node's.
func (a *Actor) ClusterName() string {
	if name, ok := a.service.globalText(clusterNameParameter); ok {
		return name
	}
	return a.NodeName()
}

// SetClusterName names the cluster.
func (a *Actor) SetClusterName(name string) error {
	_, err := put(a, Administrator, textParameter(clusterNameParameter, name))
	return a.audit(err, "set the cluster's name", "name", name)
}
