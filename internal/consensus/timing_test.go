package consensus

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"
)

// These tests read the simulation's clock, so a slow machine does not affect them.

// calm returns three nodes with groups that have leaders.
func calm(t *testing.T, seed uint64, groups int) *sim {
	t.Helper()
	s := newSim(seed, 3)
	s.healed = true
	for range groups {
		s.addGroup(newLedger(s), trio...)
	}
	for _, n := range s.nodes[1:] {
		s.boot(n)
	}
	s.settle()
	s.quiet = false
	t.Cleanup(func() {
		if s.failure != nil {
			t.Error(s.failure, s.describe())
		}
	})
	return s
}

func (s *sim) within(d time.Duration, what string, holds func() bool) {
	for end := s.now + d; !holds() && s.failure == nil; s.run(ms) {
		s.after(ms, ignore)
		if s.now > end {
			s.failf("not within %v: %s", d, what)
		}
	}
}

func (s *sim) allLed() bool {
	for _, g := range s.groups {
		if g.leader() == nil {
			return false
		}
	}
	return true
}

func (s *sim) lookNow() {
	for _, n := range s.nodes[1:] {
		if n.life != nil {
			n.life.lookAround()
		}
	}
}

func TestIdleGroupsHaveNoTimersAndSendNothing(t *testing.T) {
	s := calm(t, 1, 50)
	for _, away := range []int{0, 1, 2} {
		for _, n := range s.nodes[1 : 1+away] {
			s.halt(n, false)
		}
		s.run(time.Minute)
		if frames := s.frames; len(s.events) > 0 || !s.run(time.Hour) || s.frames != frames {
			t.Errorf("with %d nodes away, %d events are pending and %d frames were sent", away, len(s.events), s.frames-frames)
		}
	}
}

func TestNewGroupHasALeaderSoonAfterAMajorityStarts(t *testing.T) {
	s := calm(t, 1, 0)
	g := s.addGroup(newLedger(s), trio...)
	g.follow(s.nodes[1])
	s.after(30*ms, ignore)
	s.run(30 * ms)
	g.follow(s.nodes[3])
	s.within(30*ms, "a leader", s.allLed)
}

func TestLostLeaderIsReplacedPromptly(t *testing.T) {
	for seed := range uint64(10) {
		s := calm(t, seed, 6)
		s.halt(s.nodes[1], true)
		s.lookNow()
		s.within(150*ms, "new leaders", s.allLed)
	}
}

func TestStoppedLeaderIsReplacedPromptly(t *testing.T) {
	s := calm(t, 1, 1)
	m := s.groups[0].leader()
	m.running.Stop()
	m.running, m.held = nil, true
	s.within(150*ms, "a new leader", s.allLed)
}

func TestMinorityRefusesPromptly(t *testing.T) {
	for _, unnoticed := range []bool{false, true} {
		s := calm(t, 1, 1)
		m := s.groups[0].leader()
		for other := range s.blocked {
			s.blocked[other][m.self.Node()], s.blocked[m.self.Node()][other] = true, true
		}
		s.unnoticed = unnoticed
		s.lookNow()
		limit := 20 * ms
		var early error
		if unnoticed {
			limit = 2 * time.Second
			m.running.submit(context.Background(), nil, func(err error) { early = err })
		}
		s.within(limit, "the term ends", func() bool { return m.leaderTerm == 0 })
		var submitted, passed error
		m.running.submit(context.Background(), nil, func(err error) { submitted = err })
		m.running.barrier(context.Background(), func(err error) { passed = err })
		s.within(3*time.Second, "refusals", func() bool { return errors.Is(submitted, ErrNoMajority) && errors.Is(passed, ErrNoMajority) })
		if unnoticed && !errors.Is(early, ErrUnknown) {
			t.Errorf("what the leader had appended comes to %v, want ErrUnknown", early)
		}
	}
}

func TestALeaderAllowsForTheTimeThatALargeEntryTravels(t *testing.T) {
	s := calm(t, 1, 1)
	m := s.groups[0].leader()
	for other := range s.blocked {
		s.blocked[m.self.Node()][other] = true
	}
	s.unnoticed = true
	m.running.submit(context.Background(), make([]byte, bulkRate), func(error) {}) // a second to each follower
	s.run(2500 * ms)
	if m.leaderTerm == 0 {
		t.Error("the term has ended while the entry could be on its way")
	}
	s.within(time.Second, "the term ends", func() bool { return m.leaderTerm == 0 })
}

func TestAStreamOfLargeFramesDoesNotKeepAnUnheardLeader(t *testing.T) {
	s := calm(t, 1, 1)
	m := s.groups[0].leader()
	for other := range s.blocked {
		s.blocked[m.self.Node()][other] = true
	}
	s.unnoticed = true
	m.running.submit(context.Background(), nil, func(error) {})
	s.within(bulkBacklog+2*time.Second, "the term ends", func() bool {
		m.running.host.allowFor(bulkRate) // as for other groups, over a link that is fast
		return m.leaderTerm == 0
	})
}

func TestSubmitRidesOutAnElection(t *testing.T) {
	for seed := range uint64(10) {
		s := calm(t, seed, 1)
		g := s.groups[0]
		s.halt(s.nodes[1], true)
		var got error
		g.members[2].running.submit(context.Background(), g.load.(*ledger).newItem().data, func(err error) { got = err })
		s.within(2*time.Second, "the result", func() bool { return errors.Is(got, itemResult(0)) })
	}
}

func TestStaleWantUndoesNothing(t *testing.T) {
	s := calm(t, 1, 1)
	g := s.groups[0]
	g.setWant(trio[:2], trio[2:])
	s.settle()
	for _, m := range g.running() {
		m.running.Want(Members{Voters: trio})
	}
	s.settle()
	g.setWant(trio[:2], nil)
	s.settle()
	for _, m := range g.running() {
		m.running.Want(Members{Voters: trio[1:], Version: 9}) // names the removed one
	}
	s.settle()
}

func TestALoneProposalTakesOneExchangeWithEachFollower(t *testing.T) {
	s := calm(t, 1, 1)
	m, l := s.groups[0].leader(), s.groups[0].load.(*ledger)
	it, before := l.newItem(), s.frames
	it.leaderTerm = m.leaderTerm
	m.running.Propose(m.leaderTerm, slices.Clone(it.data))
	s.run(tickPause / 2)
	if !it.committed || s.frames-before != 4 {
		t.Errorf("committed is %v after %d frames", it.committed, s.frames-before)
	}
	s.within(3*tickPause, "the followers apply it", func() bool {
		return !slices.ContainsFunc(s.groups[0].running(), func(m *member) bool { return m.state.(*page).lines == 0 })
	})
}
