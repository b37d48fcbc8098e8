package netio

import (
	"sync/atomic"
	"testing"
	"time"
)

const µs = time.Microsecond

func always() bool { return true }

// feed gives a policy turns of 5 µs after the gaps, over and over, and returns after what share of them it stays awake.
func feed(p *idlePolicy, gaps ...time.Duration) float64 {
	const turns = 1000
	awake := 0
	for i := range turns {
		began := p.lastWork + gaps[i%len(gaps)]
		if p.worked(began, began+5*µs) {
			awake++
		}
	}
	return float64(awake) / turns
}

func TestALoopStaysAwakeOnlyForFrequentWork(t *testing.T) {
	for name, tc := range map[string]struct {
		policy idlePolicy
		gaps   []time.Duration
		awake  bool
	}{
		"50,000 a second":           {idlePolicy{mayPoll: always}, []time.Duration{15 * µs}, true},
		"at the window":             {idlePolicy{mayPoll: always}, []time.Duration{pollWindow}, true},
		"past the window":           {idlePolicy{mayPoll: always}, []time.Duration{pollWindow + 1}, false},
		"now and then late":         {idlePolicy{mayPoll: always}, []time.Duration{9 * µs, 9 * µs, 9 * µs, 9 * µs, 9 * µs, 9 * µs, 9 * µs, 9 * µs, 900 * µs}, true},
		"2,000 a second, with acks": {idlePolicy{mayPoll: always}, []time.Duration{460 * µs, 30 * µs}, false},
		"rare bursts":               {idlePolicy{mayPoll: always}, []time.Duration{time.Millisecond, 0, 0, 0, 0, 0, 0, 0, 0, 0}, false},
		"not allowed":               {idlePolicy{}, []time.Duration{15 * µs}, false},
		"under a quota":             {idlePolicy{mayPoll: func() bool { return false }}, []time.Duration{15 * µs}, false},
		"within the stream delay":   {idlePolicy{pause: time.Millisecond}, []time.Duration{500 * µs}, true},
		"past the stream delay":     {idlePolicy{pause: time.Millisecond}, []time.Duration{2 * time.Millisecond}, false},
	} {
		if share := feed(&tc.policy, tc.gaps...); (tc.awake && share < 0.9) || (!tc.awake && share > 0) {
			t.Errorf("%s: awake after %v of the turns", name, share)
		}
	}
}

func TestPollingEndsWithTheWindow(t *testing.T) {
	p := idlePolicy{mayPoll: always}
	feed(&p, 15*µs)
	if !p.expectsWork(p.lastWork+pollWindow-1) || p.expectsWork(p.lastWork+pollWindow) {
		t.Error("it does not poll for just the window")
	}
}

func TestPollingStopsOnASharedCore(t *testing.T) {
	for lost, polls := range map[time.Duration]bool{0: true, 5 * µs: true, 50 * µs: false, 3 * time.Millisecond: false} {
		p := idlePolicy{mayPoll: always}
		feed(&p, 15*µs)
		for turn := 0; turn < 5000 && p.allowed; turn++ {
			began := p.lastWork + 100*µs
			p.yielded(began, began+lost)
			p.lastWork = began + lost
		}
		if p.expectsWork(p.lastWork) != polls {
			t.Errorf("with %v lost after each 100 µs, polling is not %v", lost, polls)
		}
		if !p.worked(p.lastWork+backOff, p.lastWork+backOff) {
			t.Errorf("with %v lost, it never tries again", lost)
		}
	}
}

func TestALoopThatWasKeptAwakeGoesBackToSleep(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	mayPoll := func() bool {
		asked.Store(true)
		return true
	}
	for _, options := range []Options{{MayBusyPoll: mayPoll}, {StreamDelay: time.Millisecond}} {
		client, p := newRig(t, options).connect(hooks{receive: echo})
		l := p.Loop()
		p.do(func() { l.poller.idle.score = maxScore })
		for range 50 {
			roundTrip(t, client)
		}
		eventually(t, "the doorbell is silent", func() bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			return !l.ringing
		})
		roundTrip(t, client)
	}
	if !asked.Load() {
		t.Error("the loop never asked whether it may poll")
	}
}
