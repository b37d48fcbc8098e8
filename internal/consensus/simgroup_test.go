package consensus

import (
	"slices"
	"time"
)

// workload is what a simulated group replicates, and judges.
type workload interface {
	// machine returns a replica's machine, with at least what that has synced and at most what it had.
	machine(m *member) Machine
	// act makes a request of a running replica.
	act(m *member)
	// check is called when all has healed and is quiet.
	check(members []*member)
}

// simGroup plays the part of the catalog: it says which replicas a group should have, and its word reaches each node late.
type simGroup struct {
	sim         *sim
	id          uint64
	load        workload
	founders    []ReplicaID
	wants       []Members // by version
	aligned     uint64    // the highest version that a leader has reported
	known       [maxNodes + 1]uint64
	members     [maxNodes + 1]*member
	leaderTerms map[uint64]ReplicaID
}

// member is a replica, whose machine outlives its node's restarts.
type member struct {
	group      *simGroup
	self       ReplicaID
	running    *Group
	held       bool // stopped on purpose
	lost       bool // with a damaged log
	leaderTerm uint64
	state      any
}

func (s *sim) addGroup(load workload, founders ...ReplicaID) *simGroup {
	g := &simGroup{sim: s, id: uint64(len(s.groups)), load: load, founders: founders, leaderTerms: map[uint64]ReplicaID{}}
	g.wants = []Members{{Voters: sortedIDs(founders)}}
	s.groups = append(s.groups, g)
	return g
}

func (g *simGroup) want() Members { return g.wants[len(g.wants)-1] }
func (g *simGroup) steady() bool  { return g.aligned == g.want().Version }

func onNode(m Members, node uint32) ReplicaID {
	for _, id := range slices.Concat(m.Voters, m.Learners) {
		if id.Node() == node {
			return id
		}
	}
	return 0
}

func (g *simGroup) setWant(voters, learners []ReplicaID) {
	m := Members{sortedIDs(voters), sortedIDs(learners), uint64(len(g.wants))}
	g.sim.logf("%v group %d wants %v", g.sim.now, g.id, m)
	g.wants = append(g.wants, m)
	g.spread()
}

func (g *simGroup) spread() {
	version := g.want().Version
	for _, n := range g.sim.nodes[1:] {
		g.sim.after(g.sim.upTo(800*ms), func() {
			g.known[n.id] = max(g.known[n.id], version)
			g.follow(n)
		})
	}
}

// follow starts and drops a node's replica as far as the node knows what is wanted.
func (g *simGroup) follow(n *simNode) {
	if n.life == nil {
		return
	}
	want, m := g.wants[g.known[n.id]], g.members[n.id]
	self := onNode(want, n.id)
	if m != nil && m.self != self && (m.lost || g.aligned >= want.Version) {
		g.members[n.id] = nil
		if m.running != nil {
			m.running.Drop()
		}
		m.running, m = nil, nil
	}
	if m == nil && self != 0 {
		m = &member{group: g, self: self}
		g.members[n.id] = m
	}
	if m == nil || m.held || m.lost {
		return
	}
	if m.running == nil {
		m.leaderTerm = 0
		m.running = n.life.host.Start(GroupOptions{ID: g.id, Self: m.self, Founders: g.founders, Machine: g.load.machine(m)})
	}
	m.running.Want(want)
}

func (g *simGroup) halted(node uint32) {
	if m := g.members[node]; m != nil {
		m.running, m.leaderTerm = nil, 0
	}
}

func (g *simGroup) running() []*member {
	return slices.DeleteFunc(slices.Clone(g.members[:]), func(m *member) bool { return m == nil || m.running == nil })
}

func (g *simGroup) leader() (leader *member) {
	for _, m := range g.running() {
		if m.leaderTerm != 0 && (leader == nil || m.leaderTerm > leader.leaderTerm) {
			leader = m
		}
	}
	return leader
}

func (m *member) Lead(leaderTerm uint64) {
	g := m.group
	if (leaderTerm == 0) == (m.leaderTerm == 0) {
		g.sim.failf("%v is told term %d in term %d", m.self, leaderTerm, m.leaderTerm)
	}
	m.leaderTerm = leaderTerm
	if leaderTerm == 0 {
		return
	}
	if other, ok := g.leaderTerms[leaderTerm]; ok {
		g.sim.failf("term %d of group %d was %v's, and now is %v's", leaderTerm, g.id, other, m.self)
	}
	g.leaderTerms[leaderTerm] = m.self
	g.sim.note("term", g.id, m.self, leaderTerm)
}

func (m *member) Aligned(now Members) {
	g := m.group
	if m.leaderTerm == 0 {
		g.sim.failf("%v is told Aligned, but does not lead", m.self)
	}
	if g.aligned < now.Version {
		g.aligned = now.Version
		g.sim.note("aligned", g.id, now)
		g.spread()
	}
}

// keepBusy makes requests, in bursts with idle times between them, until the simulation heals.
func (g *simGroup) keepBusy() {
	s := g.sim
	if s.healed {
		return
	}
	if m := g.leader(); m != nil && s.chance(0.5) {
		g.load.act(m)
	} else if running := g.running(); len(running) > 0 {
		g.load.act(pick(s, running))
	}
	s.after(s.upTo(pick(s, []time.Duration{3 * ms, 20 * ms, 1000 * ms})), g.keepBusy)
}

// check needs a quiet simulation.
func (g *simGroup) check() {
	s, want, leader := g.sim, g.want(), g.leader()
	if leader == nil || !g.steady() {
		s.failf("group %d is stuck: leader %v, aligned to version %d of %d", g.id, leader, g.aligned, want.Version)
		return
	}
	if running := g.running(); len(running) != len(want.Voters)+len(want.Learners) {
		s.failf("group %d runs %d replicas, want %v", g.id, len(running), want)
	}
	for _, m := range g.running() {
		got := m.running.Status()
		if got.Leader != leader.self || (m.leaderTerm != 0) != (m == leader) || got.Applied != leader.running.Status().Commit ||
			!slices.Equal(got.Members.Voters, want.Voters) || !slices.Equal(got.Members.Learners, want.Learners) {
			s.failf("%v of group %d has %+v, but leader %v has %+v", m.self, g.id, got, leader.self, leader.running.Status())
		}
	}
	g.load.check(g.running())
}
