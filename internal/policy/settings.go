package policy

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/internal/catalog"
)

// Settings are what the catalog says of a vhost, parsed. They are never changed, only replaced.
type Settings struct {
	Tracing                   bool
	MaxConnections, MaxQueues int64

	defaultType QueueType
	policies    []*parsed // by name
	merged      sync.Map  // from [2]*parsed to the *Applied that their queues share
}

// NewSettings takes the vhost's own parameters. The log hears of a stored policy that cannot be used.
func NewSettings(def catalog.VHost, parameters []catalog.Parameter, defaultType QueueType, log *slog.Logger) *Settings {
	s := &Settings{Tracing: def.Tracing, MaxConnections: Unlimited, MaxQueues: Unlimited, defaultType: defaultType}
	for _, p := range parameters {
		switch {
		case p.Component == ComponentPolicy || p.Component == ComponentOperatorPolicy:
			s.policies = append(s.policies, loadPolicy(p, log))
		case p.Component == ComponentVHostLimits && p.Name == VHostLimitsName:
			value, _ := decodeJSON(p.Value)
			limits, _ := parseLimits(p.Name, value, limitConnections, limitQueues)
			s.MaxConnections, s.MaxQueues = limitOf(limits, limitConnections), limitOf(limits, limitQueues)
		}
	}
	slices.SortFunc(s.policies, func(a, b *parsed) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// Policies returns the policies, or the operator policies, by name. The caller must not change their definitions.
func (s *Settings) Policies(operator bool) (policies []Policy) {
	for _, p := range s.policies {
		if p.Operator == operator {
			policies = append(policies, p.Policy)
		}
	}
	return policies
}

// WithDefaultType gives a queue the vhost's type, if it names none and could be of that type.
func (s *Settings) WithDefaultType(def catalog.Queue) catalog.Queue {
	if _, typed := def.Arguments.Get(TypeArgument); !typed && s.defaultType != Classic && def.Durable && !def.Exclusive && !def.AutoDelete {
		def.Arguments = def.Arguments.With(TypeArgument, frame.String(s.defaultType.String()))
	}
	return def
}

// ForQueue returns what applies to a queue, or nil.
func (s *Settings) ForQueue(name string, kind QueueType) *Applied {
	return s.choose(func(p *parsed) bool { return p.coversQueue(name, kind) })
}

// ForExchange returns what applies to an exchange, or nil.
func (s *Settings) ForExchange(name string) *Applied {
	return s.choose(func(p *parsed) bool { return p.coversExchange(name) })
}

// choose merges the policy and the operator policy of the highest priority that pass a test. It returns nil if none does.
func (s *Settings) choose(covers func(*parsed) bool) *Applied {
	var best [2]*parsed
	for _, p := range s.policies {
		rival := &best[0]
		if p.Operator {
			rival = &best[1]
		}
		if (*rival == nil || p.Priority > (*rival).Priority) && covers(p) {
			*rival = p
		}
	}
	if best == [2]*parsed{} {
		return nil
	}
	applied, ok := s.merged.Load(best)
	if !ok {
		applied, _ = s.merged.LoadOrStore(best, mergePolicies(best[0], best[1]))
	}
	return applied.(*Applied)
}
