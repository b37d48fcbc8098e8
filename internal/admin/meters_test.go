package admin

import (
	"testing"
	"time"
)

// sweepOf makes a sweep of things that have published so many messages.
func sweepOf(m *meters[string], now int64, published map[string]int64) {
	m.sweep(now, func(yield func(string, *Stats)) {
		for key, count := range published {
			yield(key, &Stats{Publish: count})
		}
	})
}

func readingOf(m *meters[string], key string) *Reading {
	r := &Reading{}
	m.read(key, r)
	return r
}

func TestRates(t *testing.T) {
	m := &meters[string]{}
	for _, step := range []struct {
		why        string
		now, count int64
		want       float64
	}{
		{"the first sweep has nothing to compare with", 1000, 500, 0},
		{"a young series uses the time that it has", 2000, 600, 100},
		{"five seconds are averaged", 6000, 1500, 200},
		{"a change is spread over a long gap", 26000, 2500, 50},
		{"the rate falls as the window passes", 28000, 2500, 30},
		{"and ends at zero", 32000, 2500, 0},
		{"a thing wakes from where it rested", 33000, 2507, 7},
	} {
		sweepOf(m, step.now, map[string]int64{"q": step.count})
		if got := readingOf(m, "q").Rate(Publish); got != step.want {
			t.Errorf("%s: got %v, want %v", step.why, got, step.want)
		}
	}
}

func TestIdleAndDeletedThingsAreLetGo(t *testing.T) {
	m := &meters[string]{}
	expect := func(moving, resting int) {
		t.Helper()
		if len(m.active) != moving || len(m.idle) != resting {
			t.Errorf("%d moving and %d resting, want %d and %d", len(m.active), len(m.idle), moving, resting)
		}
	}
	sweepOf(m, 1000, map[string]int64{"unused": 0, "a": 0, "b": 0})
	expect(0, 0)
	sweepOf(m, 2000, map[string]int64{"unused": 0, "a": 1, "b": 1})
	expect(2, 0)
	sweepOf(m, 3000, map[string]int64{"unused": 0, "a": 1})
	expect(1, 0)
	m.hold(9000)
	expect(0, 1)
	sweepOf(m, 10000, map[string]int64{"unused": 0})
	expect(0, 0)
}

func TestHistoryIsBoundedAndGoesToTheWatched(t *testing.T) {
	m := &meters[string]{maxLong: 1}
	sweepOf(m, 1000, map[string]int64{"busy": 0, "watched": 0})
	sweepOf(m, 2000, map[string]int64{"busy": 1, "watched": 0})
	m.watch("watched", 2000, &Stats{})
	const end = 2 * 3600
	for second := int64(3); second <= end; second++ {
		sweepOf(m, second*1000, map[string]int64{"busy": second, "watched": 10 * second})
	}
	if busy, watched := len(m.active["busy"].samples), len(m.active["watched"].samples); busy > 7 || watched > 750 {
		t.Errorf("%d and %d samples", busy, watched)
	}
	points := readingOf(m, "watched").History(24*time.Hour, 7*time.Second)
	if span := points[0].At - points[len(points)-1].At; span > historySpan || span <= historySpan-2*7000 {
		t.Errorf("the points span %d ms", span)
	}
	for _, p := range points {
		if p.Stats[Publish] != p.At/100 {
			t.Fatalf("%d at %d ms", p.Stats[Publish], p.At)
		}
	}
}
