package schedules

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// moment is a time since the start of a run.
type moment = time.Duration

const (
	never   moment = 1000 * time.Hour
	forever        = never

	// These are the times that docs/clustering.md promises. They are not taken from the code, so that a change there shows.
	patience = 3 * time.Second
	lease    = 10 * time.Second
	grace    = time.Minute
	// leastSkew is the smallest difference between two clocks that the nodes allow for.
	leastSkew = 100 * time.Millisecond

	// maxDelay bounds the network's delay, and that of a sync.
	maxDelay = 4 * time.Millisecond
	// lag bounds how much later a client hears of what a healthy cluster has done.
	lag = 100 * time.Millisecond
	// recovery bounds how long the cluster needs to find itself after a fault.
	recovery = 2500 * time.Millisecond
)

type span struct{ from, to moment }

func (s span) overlaps(other span) bool { return s.from <= other.to && other.from <= s.to }

// merged sorts spans, and joins those that overlap.
func merged(spans []span) (joined []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.from <= joined[last].to {
			joined[last].to = max(joined[last].to, s.to)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// beyond returns what is left of each span after its first part.
func beyond(spans []span, first time.Duration) (rest []span) {
	for _, s := range spans {
		if s.from+first <= s.to {
			rest = append(rest, span{s.from + first, s.to})
		}
	}
	return rest
}

// firstIn returns the first moment from a time on that lies in one of the spans.
func firstIn(spans []span, since moment) moment {
	first := never
	for _, s := range spans {
		if s.to >= since {
			first = min(first, max(s.from, since))
		}
	}
	return first
}

func anyIn(spans []span, s span) bool { return slices.ContainsFunc(spans, s.overlaps) }

type faultKind string

const (
	stop          faultKind = "stop"
	stopApp       faultKind = "stop_app"
	forget        faultKind = "forget and join again"
	kill          faultKind = "kill"
	powerLoss     faultKind = "power loss"
	paused        faultKind = "pause"
	hungDisk      faultKind = "hung disk"
	partition     faultKind = "partition"
	mute          faultKind = "partition of what it sends"
	deaf          faultKind = "partition of what it receives"
	cutLink       faultKind = "cut link"
	brokenLink    faultKind = "broken connections"
	clockStep     faultKind = "clock step"
	join          faultKind = "join"
	mirroring     faultKind = "ha-mode policy"
	oldCopy       faultKind = "stop, and start from an old copy"
	replicaChange faultKind = "change of replicas"
)

// fault is something that was done to some nodes.
type fault struct {
	kind  faultKind
	nodes []int
	span
	detail string
}

func (f fault) String() string {
	var names []string
	for _, n := range f.nodes {
		names = append(names, fmt.Sprint("n", n+1))
	}
	return fmt.Sprintf("%s %v from %s to %s %s", f.kind, names, f.from, f.to, f.detail)
}

func (f fault) is(kinds ...faultKind) bool { return slices.Contains(kinds, f.kind) }
func (f fault) hits(node int) bool         { return slices.Contains(f.nodes, node) }

func (f fault) crashes() bool  { return f.is(kill, powerLoss) }
func (f fault) ends() bool     { return f.crashes() || f.is(stop, stopApp, forget, oldCopy) }
func (f fault) isolates() bool { return f.is(paused, partition, mute, deaf) }
func (f fault) disables() bool { return f.ends() || f.isolates() || f.is(hungDisk) }
func (f fault) silences() bool { return f.isolates() || f.is(powerLoss) }

// hitsHome reports whether the fault hits the only node that has a queue, which may be nil.
func (f fault) hitsHome(q *queue) bool {
	return q != nil && q.kind == classic && (q.mirroring == nil || f.from < q.mirroring.to) && f.hits(q.home)
}

// unplanned reports whether the fault can take a leader away in the middle of its work.
func (f fault) unplanned() bool {
	return f.crashes() || f.isolates() || f.is(hungDisk, cutLink, brokenLink)
}

// felt is the fault's span, and the recovery from it.
func (f fault) felt() span { return span{f.from, f.to + recovery} }

// timeline is the faults of a run, from which follows what the oracle excuses.
type timeline struct {
	faults []fault
	steps  []clockChange
}

type clockChange struct {
	node int
	by   time.Duration
}

// skew bounds how far a deadline may move. A node that starts again has only its wall clock to tell how long it was away.
func (t *timeline) skew() (sum time.Duration) {
	for _, step := range t.steps {
		if len(t.ended(step.node)) > 0 {
			sum += step.by.Abs()
		}
		sum += leastSkew + 2*maxDelay
	}
	return sum
}

func (t *timeline) during(matches func(fault) bool) (spans []span) {
	for _, f := range t.faults {
		if matches(f) {
			spans = append(spans, f.felt())
		}
	}
	return merged(spans)
}

func (t *timeline) disturbed() []span {
	return t.during(func(f fault) bool { return !f.is(clockStep) })
}

// calmAfter returns when all that was under way at a time has surely been done.
func (t *timeline) calmAfter(at moment) moment {
	at += lag
	for _, s := range t.disturbed() {
		if s.overlaps(span{at - lag, at}) {
			at = s.to + lag
		}
	}
	return at
}

// ended returns when a node's broker was not running.
func (t *timeline) ended(node int) []span {
	return t.during(func(f fault) bool { return f.ends() && f.hits(node) })
}

// noMajority returns when more than one node or link was out of order, or recovering.
func (t *timeline) noMajority() (spans []span) {
	counts := func(f fault) bool { return f.disables() || f.is(cutLink, brokenLink) }
	for i, f := range t.faults {
		if f.disables() && len(f.nodes) > 1 {
			spans = append(spans, f.felt())
		}
		for _, g := range t.faults[:i] {
			if counts(f) && counts(g) && !slices.Equal(f.nodes, g.nodes) && f.felt().overlaps(g.felt()) {
				spans = append(spans, span{max(max(f.from, g.from)-recovery, min(f.from, g.from)), min(f.to, g.to) + recovery})
			}
		}
	}
	return spans
}

// cutOff returns when a node may not have reached a queue, or with nil the cluster's majority.
func (t *timeline) cutOff(node int, q *queue) []span {
	spans := t.during(func(f fault) bool {
		return f.isolates() && f.hits(node) || f.disables() && f.hitsHome(q)
	})
	return merged(append(spans, t.noMajority()...))
}

// allDisksSlow returns when a leader whose disk hangs may stay, because the disks of two other nodes have hung lately too.
func (t *timeline) allDisksSlow() (spans []span) {
	const memory, longestStay = 30 * time.Second, 9 * time.Second
	for i, f := range t.faults {
		others := map[int]bool{}
		for _, g := range t.faults[:i] {
			if g.is(hungDisk) && !f.hits(g.nodes[0]) && g.to+memory > f.from {
				others[g.nodes[0]] = true
			}
		}
		if f.is(hungDisk) && len(others) > 1 {
			spans = append(spans, span{f.from, min(f.from+longestStay, f.felt().to)})
		}
	}
	return spans
}

// homeEnded returns when a classic queue's node was not running.
func (t *timeline) homeEnded(q *queue) []span {
	return t.during(func(f fault) bool { return f.ends() && f.hitsHome(q) })
}

// leaseLost returns when a node's consumers may lose their place in a queue.
func (t *timeline) leaseLost(node int, q *queue) []span {
	return append(beyond(t.cutOff(node, q), lease), t.homeEnded(q)...)
}

// unlinked returns when a node may have no link to a classic queue's, because one fell silent just after a restart of either.
func (t *timeline) unlinked(node int, q *queue) []span {
	restarts := slices.Concat(t.homeEnded(q), t.ended(node))
	return t.during(func(f fault) bool {
		return f.isolates() && q != nil && !q.replicatedAt(f.from) && (f.hits(q.home) || f.hits(node)) && anyIn(restarts, span{f.from, f.from})
	})
}

// unavailable returns when a node may refuse requests for a queue.
func (t *timeline) unavailable(node int, q *queue) []span {
	leaderless := slices.DeleteFunc(beyond(t.cutOff(node, nil), patience), func(s span) bool { return q != nil && !q.replicatedAt(s.to) })
	return slices.Concat(leaderless, t.leaseLost(node, q), t.unlinked(node, q))
}

// nodeEnded returns when the broker that had a connection began to end.
func (t *timeline) nodeEnded(c *connection) moment {
	for _, f := range t.faults {
		if f.ends() && f.hits(c.node) && f.to > c.opened {
			return f.from
		}
	}
	return never
}

// gone returns the first time at which the cluster may have taken a connection for closed.
func (t *timeline) gone(c *connection) moment {
	at := min(c.left, t.nodeEnded(c))
	if c.dropped != never {
		at = min(at, c.dropped-lag)
	}
	for _, r := range c.requests {
		if r.refusal != "" && r.answered == c.left { // the broker has closed it along with the refusal
			at = min(at, max(r.sent, r.answered-lag))
		}
	}
	return at
}

// deposed is displaced for a consumer's place in its queue, which also ends when it is cancelled.
func (t *timeline) deposed(c *connection, since moment) moment {
	return min(c.cancelled, t.displaced(c, since))
}

// displaced returns the first time at which a consumer may have lost what its client got at a moment.
// That can be earlier, for what was on its way to a node that was cut off.
func (t *timeline) displaced(c *connection, got moment) moment {
	first := t.gone(c)
	for _, s := range t.leaseLost(c.node, c.client.queue) {
		if s.to >= got-lag {
			first = min(first, max(s.from, c.opened))
		}
	}
	return first
}
