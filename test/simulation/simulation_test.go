package simulation

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
)

var (
	losses = flag.Int("losses", 200, "how many power losses to simulate")
	first  = flag.Uint64("first-seed", 1, "the seed to count from")
	replay = flag.Uint64("seed", 0, "replay one seed, with a log")
)

const powerLosses = "power losses"

func TestSimulation(t *testing.T) {
	tally := map[string]int{}
	if *replay != 0 {
		r := newRun(*replay, false, tally)
		r.log = t.Logf
		if err := r.play(); err != nil {
			t.Fatal(err)
		}
		return
	}
	missing := func() (names []string) {
		for _, a := range activities {
			if tally["crashes in "+a.name] == 0 {
				names = append(names, a.name)
			}
		}
		return names
	}
	for seed := *first; tally[powerLosses] < *losses || len(missing()) > 0; seed++ {
		if err := newRun(seed, false, tally).play(); err != nil {
			t.Fatalf("replay with -seed %d: %v", seed, err)
		}
		if tally[powerLosses] > max(*losses, 2000) && len(missing()) > 0 {
			t.Fatalf("no crash fell in %v", missing())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tally)) {
		t.Logf("%8d %s", tally[name], name)
	}
}

func TestSeedReplaysEveryCall(t *testing.T) {
	for seed := range uint64(3) {
		a, b := newRun(seed, false, map[string]int{}), newRun(seed, false, map[string]int{})
		if errA, errB := a.play(), b.play(); errA != nil || errB != nil || a.trace.Sum64() != b.trace.Sum64() {
			t.Errorf("seed %d: traces %x and %x, errors %v and %v", seed, a.trace.Sum64(), b.trace.Sum64(), errA, errB)
		}
	}
}

// Only the log's own sync is taken out, so what fails is the oracle and not the start.
func TestSimulationFailsWithoutTheSync(t *testing.T) {
	for seed := range uint64(50) {
		if err := newRun(seed, true, map[string]int{}).play(); err != nil && strings.Contains(err.Error(), "which was confirmed") {
			return
		}
	}
	t.Error("no loss of a confirmed message was noticed")
}
