package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSubmitReturnsTheResultOnEveryMember(t *testing.T) {
	r := newRig(t)
	lists := r.startTrio(1)
	for i, l := range lists {
		r.submit(l, fmt.Sprint(i))
		if err := l.Submit(context.Background(), []byte("refuse")); !errors.Is(err, errResult) {
			t.Errorf("Submit = %v, want the machine's result", err)
		}
	}
	for _, l := range lists {
		r.holds(l, "0", "1", "2")
	}
}

func TestProposalsSurviveTheLeaderAndReachALateFollower(t *testing.T) {
	r := newRig(t)
	lists := r.startTrio(1)
	leader, leaderTerm := r.leader(lists...)
	var want []string
	propose := func(n int) {
		for range n {
			want = append(want, fmt.Sprint(len(want), strings.Repeat(".", 4000)))
			leader.Propose(leaderTerm, []byte(want[len(want)-1]))
		}
		r.until("all are applied as own", func() (ok bool) {
			leader.with(func() { ok = leader.owned == n })
			return ok
		})
	}
	propose(10)
	first, firstLeaderTerm := leader, leaderTerm
	r.close(first.opts.Self.Node())
	leader, leaderTerm = r.leader(slices.DeleteFunc(slices.Clone(lists), func(l *list) bool { return l == first })...)
	if leaderTerm <= firstLeaderTerm {
		t.Errorf("term %d follows term %d", leaderTerm, firstLeaderTerm)
	}
	leader.Propose(firstLeaderTerm, []byte("from a past term"))
	propose(300)
	r.until("the log is trimmed", func() bool { return leader.host.first.Load() > 1 })
	r.open(first.opts.Self.Node())
	r.holds(r.resume(first, first.opts), want...)
}

func TestGroupMovesToTheWantedMembers(t *testing.T) {
	r := newRig(t)
	r.open(1)
	founder := r.resume(&list{items: []string{"old"}}, GroupOptions{Self: trio[0], Founders: trio[:1], Filled: true})
	lists := []*list{founder}
	for node := uint32(2); node <= 4; node++ {
		r.open(node)
		lists = append(lists, r.start(0, Replica(node, 1)))
	}
	want := Members{Voters: trio[1:], Learners: []ReplicaID{Replica(4, 1)}}
	for _, l := range lists {
		l.Want(want)
	}
	r.until("the group is aligned", func() (ok bool) {
		leader, _ := r.leader(lists...)
		leader.with(func() { ok = slices.Equal(leader.aligned.Voters, want.Voters) })
		return ok
	})
	founder.Drop()
	r.submit(lists[3], "new")
	lists[3].Transfer(trio[2])
	r.until("node 3 leads", func() bool { return lists[2].Status().Leader == trio[2] })
	for _, l := range lists[1:] {
		r.holds(l, "old", "new")
	}
}

func TestForceCarriesOnAlone(t *testing.T) {
	for _, whole := range []bool{true, false} {
		r := newRig(t)
		lists := r.startTrio(1)
		r.submit(lists[1], "before")
		for _, id := range trio {
			r.close(id.Node())
		}
		r.open(2, func(o *Options) { o.Force = whole })
		l := r.resume(&list{}, GroupOptions{ID: 1, Self: trio[1], Force: !whole})
		l.Want(Members{Voters: trio})
		r.submit(l, "after")
		r.close(2)
		r.open(2)
		l = r.start(1, trio[1])
		r.holds(l, "before", "after")
		if m := l.Status().Members; !slices.Equal(m.Voters, trio[1:2]) || len(m.Learners) > 0 {
			t.Errorf("the members are %v, want node 2 alone", m)
		}
	}
}
