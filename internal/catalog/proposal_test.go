package catalog

import (
	"errors"
	"testing"
)

func decide(t *testing.T, c *Catalog, index uint64, proposal []byte) error {
	t.Helper()
	commands, err := c.Decide(index, proposal)
	must(t, c.Apply(commands...))
	return err
}

func TestOfTwoRivalProposalsTheSecondFailsOnlyIfTheyClash(t *testing.T) {
	vhost, user := VHost{Name: "v"}, User{Name: "u"}
	queue, other := Queue{VHost: "v", Name: "q", ID: 1}, Queue{VHost: "v", Name: "other", ID: 2}
	fleeting := Exchange{VHost: "v", Name: "fleeting", AutoDelete: true}
	bind := func(source, key string) Binding {
		return Binding{VHost: "v", Source: source, Destination: "q", Key: key}
	}
	for name, tc := range map[string]struct {
		first, second Command
		want          error
	}{
		"one name twice":              {Put(Queue{VHost: "v", Name: "n", ID: 3}), Put(Queue{VHost: "v", Name: "n", ID: 4}), ErrConflict},
		"two names":                   {Put(Queue{VHost: "v", Name: "n", ID: 3}), Put(Queue{VHost: "v", Name: "m", ID: 4}), nil},
		"a queue in a deleted vhost":  {Delete(vhost), Put(Queue{VHost: "v", Name: "n"}), ErrConflict},
		"a grant to a deleted user":   {Delete(user), Put(Permission{VHost: "v", User: "u"}), ErrConflict},
		"binding a deleted queue":     {Delete(queue), Put(bind("amq.topic", "k")), ErrConflict},
		"deleting a queue just bound": {Put(bind("amq.topic", "k")), Delete(queue), ErrConflict},
		"deleting another queue":      {Put(bind("amq.topic", "k")), Delete(other), nil},
		"placing a deleted queue":     {Delete(queue), Put(Placement{VHost: "v", Name: "q"}), ErrConflict},
		"two bindings":                {Put(bind("fleeting", "c")), Put(bind("fleeting", "d")), nil},
		"the last two bindings go":    {Delete(bind("fleeting", "a")), Delete(bind("fleeting", "b")), ErrConflict},
	} {
		t.Run(name, func(t *testing.T) {
			c := open(t, nil)
			putAll(t, c, vhost, user, queue, other, fleeting, bind("fleeting", "a"), bind("fleeting", "b"))
			first, second := c.Propose(tc.first), c.Propose(tc.second)
			must(t, decide(t, c, 1, first))
			if err := decide(t, c, 2, second); !errors.Is(err, tc.want) {
				t.Errorf("the second outcome is %v, want %v", err, tc.want)
			}
		})
	}
}

func TestAReplayedProposalDoesNothing(t *testing.T) {
	c := open(t, nil)
	create := c.Propose(Put(User{Name: "u"}))
	must(t, decide(t, c, 7, create))
	must(t, decide(t, c, 300, c.Propose(Delete(User{Name: "u"}))))
	must(t, decide(t, c, 7, create))
	wantEqual(t, len(All[User](c)), 0)
	wantEqual(t, c.Progress(), uint64(300))
}

func TestDifferenceMakesACatalogEqualToANewerImage(t *testing.T) {
	ahead, behind := open(t, nil), open(t, nil)
	binding := Binding{VHost: "v", Source: "amq.topic", Destination: "q"}
	placement := Placement{"v", "q", 2, 3, true, 4, []Replica{{2, 1, false, false}}, []Replica{{2, 1, false, true}, {300, 4, true, false}}}
	member := Member{300, 2, "rabbit@b", "b:25672", true, false, true}
	putAll(t, behind, VHost{Name: "v"}, VHost{Name: "gone"}, Queue{VHost: "gone", Name: "q"}, Queue{VHost: "v", Name: "q", ID: 1}, binding)
	must(t, decide(t, ahead, 5, ahead.Propose(Put(VHost{Name: "v"}), Put(Queue{VHost: "v", Name: "q", ID: 2}), Put(binding), Put(placement), Put(member))))

	older, err := ahead.Difference(behind.Image())
	must(t, err)
	wantEqual(t, len(older), 0)

	commands, err := behind.Difference(ahead.Image())
	must(t, errors.Join(err, behind.Apply(commands...)))
	wantEqual(t, All[Queue](behind), All[Queue](ahead))
	wantEqual(t, All[VHost](behind), All[VHost](ahead))
	wantEqual(t, All[Placement](behind), []Placement{placement})
	wantEqual(t, All[Member](behind), []Member{member})
	wantEqual(t, behind.Progress(), uint64(5))
	rebound := false
	for _, command := range commands {
		def, deleted := command.Definition()
		_, isBinding := def.(Binding)
		rebound = rebound || isBinding && !deleted
	}
	wantEqual(t, rebound, true)
}
