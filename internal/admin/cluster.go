package admin

import (
	"context"
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/cluster"
)

// Cluster is the node's view of the others.
type Cluster interface {
	// Members is nil on a lone node.
	Members() []cluster.Member
	RoundTrip(node uint32, request *http.Request) (*http.Response, error)
}

// OnBehalfOf admits a user of the catalog whom another member of the cluster has let in.
func (s *Service) OnBehalfOf(ctx context.Context, name string) (*Actor, error) {
	p := s.broker.Users().Lookup(name)
	if p == nil {
		return nil, ErrLogin
	}
	return s.admit(ctx, p)
}

// OnBehalfOfOutsider is OnBehalfOf for a user who is not in the catalog, whom this node cannot look up.
func (s *Service) OnBehalfOfOutsider(ctx context.Context, summary *auth.Summary) (*Actor, error) {
	return s.admit(ctx, summary)
}

// Summary returns what OnBehalfOfOutsider needs on another node.
func (a *Actor) Summary() *auth.Summary {
	summary := &auth.Summary{User: a.Name(), Roles: a.Tags()}
	for _, v := range catalog.All[catalog.VHost](a.broker.Catalog()) {
		if a.mayUse(v.Name) {
			summary.VHosts = append(summary.VHosts, v.Name)
		}
	}
	return summary
}

// IsOperator reports whether the actor is the owner of the process, and not a user.
func (a *Actor) IsOperator() bool { return a.operator }

// Members returns the nodes by name, as of the first call. A lone node is the one member, with the id 0.
// Any actor may know their names, which every queue and connection shows.
func (a *Actor) Members() []cluster.Member {
	if a.members == nil && a.service.cluster != nil {
		a.members = a.service.cluster.Members()
	}
	if a.members == nil {
		a.members = []cluster.Member{{Name: a.NodeName(), Self: true, Up: true, Running: true, Alarms: a.Alarms()}}
	}
	return a.members
}

// Member finds a node by its id.
func (a *Actor) Member(node uint32) (member cluster.Member, ok bool) {
	return a.findMember(func(m cluster.Member) bool { return m.ID == node })
}

// MemberNamed finds a node by its name.
func (a *Actor) MemberNamed(name string) (member cluster.Member, ok bool) {
	return a.findMember(func(m cluster.Member) bool { return m.Name == name })
}

// Self returns the node that answers.
func (a *Actor) Self() cluster.Member {
	self, _ := a.findMember(func(m cluster.Member) bool { return m.Self })
	return self
}

func (a *Actor) findMember(wanted func(cluster.Member) bool) (member cluster.Member, ok bool) {
	if i := slices.IndexFunc(a.Members(), wanted); i >= 0 {
		return a.members[i], true
	}
	return member, false
}

// Ask sends a request to another member, which checks the actor's rights for itself.
func (a *Actor) Ask(node uint32, request *http.Request) (*http.Response, error) {
	return a.service.cluster.RoundTrip(node, request)
}

// Share is one node's part of a Summary, in a form that can be sent. It leaves out what every node knows of the whole.
type Share struct {
	Now                              Stats
	Connections, Channels, Consumers int
	Trends                           []sharedTrend
}

type sharedTrend struct {
	Observed int64
	Samples  []sharedSample
}

type sharedSample struct {
	Since, At int64
	Stats     Stats
}

// shareable drops queues' lengths, which are the cluster's, and resources, which do not add up.
func shareable(f Stats) Stats {
	f.setLengths(0, 0)
	f.setResources(&NodeStatus{})
	return f
}

// Share returns this node's part. Without history it has only enough of the past for rates.
func (sum *Summary) Share(history bool) Share {
	share := Share{Now: shareable(sum.Now), Connections: sum.Connections, Channels: sum.Channels, Consumers: sum.Consumers}
	for _, t := range sum.trends {
		shared := sharedTrend{Observed: t.observed}
		for i, s := range t.samples {
			if history || i+1 == len(t.samples) || t.samples[i+1].at > t.observed-rateWindow {
				shared.Samples = append(shared.Samples, sharedSample{s.since, s.at, shareable(unpack(s.packed))})
			}
		}
		share.Trends = append(share.Trends, shared)
	}
	return share
}

// Include adds another node's part.
func (sum *Summary) Include(share Share) {
	for i, value := range share.Now {
		sum.Now[i] += value
	}
	sum.Connections += share.Connections
	sum.Channels += share.Channels
	sum.Consumers += share.Consumers
	for _, shared := range share.Trends {
		s := series{observed: shared.Observed}
		for _, one := range shared.Samples {
			s.samples = append(s.samples, sample{one.Since, one.At, string(one.Stats.pack(nil))})
		}
		if len(s.samples) > 0 {
			sum.follow(s)
		}
	}
}
