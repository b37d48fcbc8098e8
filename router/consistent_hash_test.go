package router

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

type namedQueue struct{ name string }

func (q *namedQueue) String() string { return q.name }

// owners routes the keys 0 to count-1, each to exactly one destination.
func owners[D comparable](t *testing.T, subject Table[D], count int) (dests []D) {
	t.Helper()
	for i := range count {
		dests = subject.Route(dests, []byte(strconv.Itoa(i)), nil)
		if len(dests) != i+1 {
			t.Fatalf("key %d has %d destinations", i, len(dests)-i)
		}
	}
	return dests
}

func TestConsistentHashFollowsWeights(t *testing.T) {
	const keys, total = 50_000, 20
	weights := []int{1, 1, 2, 3, 3, 10}
	subject := New[int](ConsistentHash)
	for dest, weight := range weights {
		subject.Bind(dest, strconv.Itoa(weight), nil)
	}
	subject.Bind(0, "01", nil) // further bindings add no weight
	subject.Bind(5, "9", nil)
	counts := tally(owners(t, subject, keys))
	for dest, weight := range weights {
		want := float64(keys * weight / total)
		if math.Abs(float64(counts[dest])-want) > 4*math.Sqrt(want) {
			t.Errorf("weight %d got %d keys, want about %v", weight, counts[dest], want)
		}
	}
}

func TestConsistentHashMovesKeysOnlyToNewcomer(t *testing.T) {
	const keys, newcomer = 2000, 99
	for _, weight := range []string{"2", "5"} {
		subject := New[int](ConsistentHash)
		for dest := range 9 {
			subject.Bind(dest, "2", nil)
		}
		before := owners(t, subject, keys)
		subject.Bind(newcomer, weight, nil)
		after := owners(t, subject, keys)
		for key, dest := range after {
			if dest != before[key] && dest != newcomer {
				t.Fatalf("key %d moved from %d to %d", key, before[key], dest)
			}
		}
		subject.Unbind(newcomer, weight, nil)
		if !slices.Contains(after, newcomer) || !slices.Equal(owners(t, subject, keys), before) {
			t.Errorf("a newcomer of weight %s did not take keys and give them back", weight)
		}
	}
}

// A key must keep its queue across restarts and upgrades, or its messages reorder.
func TestConsistentHashPlacementIsFixed(t *testing.T) {
	subject := New[*namedQueue](ConsistentHash)
	for name, weight := range map[string]string{"a": "1", "b": "1", "c": "2"} {
		subject.Bind(&namedQueue{name}, weight, nil)
	}
	got := ""
	for _, q := range owners(t, subject, 32) {
		got += q.name
	}
	if want := "cbbaccabacccbcccaaaacaccbaabbbab"; got != want {
		t.Errorf("placement is %s, want %s", got, want)
	}
}

func TestConsistentHashNeedsNamedDestinations(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("Bind accepted a destination that has only an address")
		}
	}()
	New[*int](ConsistentHash).Bind(new(int), "1", nil)
}
