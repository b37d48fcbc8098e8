package policy

import (
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/internal/pattern"
)

// The policy keys that federate a queue or an exchange. A policy has at most one.
const (
	keyUpstream        = "federation-upstream"
	keyUpstreamSet     = "federation-upstream-set"
	keyUpstreamPattern = "federation-upstream-pattern"
)

func federationKeys(definition map[string]any) int {
	return len(definition) - len(without(definition, keyUpstream, keyUpstreamSet, keyUpstreamPattern))
}

func isPattern(value any) bool {
	text, ok := value.(string)
	_, err := pattern.Compile(text)
	return ok && err == nil
}

func checkOneFederationKey(definition map[string]any) (why string) {
	if federationKeys(definition) > 1 {
		return fmt.Sprintf("cannot specify %s, %s or %s together", keyUpstream, keyUpstreamSet, keyUpstreamPattern)
	}
	return ""
}

// Upstreams is where a policy has a queue or an exchange federated from. One of the fields says which.
type Upstreams struct {
	Upstream, Set string
	Matches       func(upstream string) bool
}

// Upstreams reports false unless the policies federate.
func (a *Applied) Upstreams() (u Upstreams, federates bool) {
	definition := a.OrZero().Definition
	u.Upstream, u.Set = a.Text(keyUpstream), a.Text(keyUpstreamSet)
	if text, ok := definition[keyUpstreamPattern].(string); ok {
		p, _ := pattern.Compile(text) // the policy has been checked
		u.Matches = p.Matches
	}
	return u, federationKeys(definition) > 0
}

// Federates reports whether any policy does.
func (s *Settings) Federates() bool {
	return slices.ContainsFunc(s.policies, func(p *parsed) bool { return federationKeys(p.Definition) > 0 })
}
