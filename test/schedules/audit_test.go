package schedules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/test/internal/simcluster"
)

// settling is how long a healthy cluster gets to finish what it owes.
const settling = 25 * time.Second

// findings are the ways in which a run differs from what it should be.
type findings []string

func (f *findings) add(format string, arguments ...any) {
	*f = append(*f, fmt.Sprintf(format, arguments...))
}

// require looks until there are no findings, and fails the test if the time runs out first.
func (r *run) require(limit time.Duration, look func(*findings)) {
	deadline := r.now() + limit
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		var found findings
		r.inspect(func() { look(&found) })
		if len(found) == 0 {
			return
		}
		if r.now() > deadline {
			r.t.Fatalf("%d findings:\nFINDING %s", len(found), strings.Join(found[:min(len(found), 8)], "\nFINDING "))
		}
		time.Sleep(pause)
	}
}

// audit follows the faults.
func (r *run) audit() {
	time.Sleep(r.calmAfter(r.now()) - r.now())
	r.enter(holding)
	r.require(settling, func(f *findings) {
		r.checkAnswered(f)
		r.checkExclusiveQueues(f)
		for _, q := range r.allQueues() {
			r.checkReplicas(f, q)
		}
	})
	r.judge(false)
	for _, q := range r.queues {
		r.resume(q)
	}
	r.enter(draining)
	time.Sleep(2 * lag)
	r.judge(true)
	r.checkLastConsumersLeave()
}

// judge asks the oracle. Once the queues are drained, it also demands that nothing is missing or left over.
func (r *run) judge(drained bool) {
	r.require(settling, func(f *findings) {
		r.checkClients(f)
		for _, q := range r.queues {
			if l := r.newLedger(f, q); l != nil {
				l.check(drained)
			}
		}
	})
}

func (r *run) awaitReplicas() {
	r.require(settling, func(f *findings) {
		for _, q := range r.allQueues() {
			r.leaderOf(f, q)
		}
	})
}

// leaderOf returns the node that serves a queue, if all nodes agree on that and its replicas are all there.
func (r *run) leaderOf(f *findings, q *queue) (leader *simcluster.Node) {
	nodes := r.cluster.Nodes
	if !slices.ContainsFunc(nodes, func(n *simcluster.Node) bool { return n.Broker().Queue("/", q.name) != nil }) {
		if !r.mayBeDeleted(q) {
			f.add("deleted: %s is gone", q.name)
		}
		return nil
	}
	leader = nodes[0].Placement(q.name).Leader
	if leader == nil || slices.ContainsFunc(nodes, func(n *simcluster.Node) bool { return n.Placement(q.name).Leader != leader }) {
		f.add("no leader: the nodes do not agree on one for %s", q.name)
		return nil
	}
	members := leader.Broker().Queue("/", q.name).Info().Members
	if q.replicated() && (len(members) < 3 || slices.ContainsFunc(members, func(m broker.MemberInfo) bool { return !m.Online || m.Joining || m.Leaving })) {
		f.add("replicas missing: %s has %+v", q.name, members)
		return nil
	}
	return leader
}

// mayBeDeleted reports whether a queue that goes with its consumers may have been without them for long enough.
func (r *run) mayBeDeleted(q *queue) bool {
	if !q.mortal() {
		return false
	}
	return len(beyond(r.disturbed(), grace)) > 0 || q.expires > 0 && len(r.homeEnded(q)) > 0 && r.longestGap(q) >= q.expires
}

// longestGap returns the longest time for which a classic queue's node was running and the queue had no consumer.
func (r *run) longestGap(q *queue) (longest time.Duration) {
	var covered []span
	for _, f := range r.faults {
		if f.ends() && f.hitsHome(q) {
			covered = append(covered, span{f.from, f.to - lag})
		}
	}
	for _, c := range r.connectionsOf(q) {
		if c.subscription != nil && c.subscription.succeeded() {
			covered = append(covered, span{c.subscription.answered, r.gone(c)})
		}
	}
	covered = merged(append(covered, span{r.now(), never}))
	for i := 1; i < len(covered); i++ {
		longest = max(longest, covered[i].from-covered[i-1].to)
	}
	return longest
}

func (r *run) connectionsOf(q *queue) (all []*connection) {
	for _, c := range r.everyone {
		if c.queue == q {
			all = append(all, c.connections...)
		}
	}
	return all
}

// checkReplicas holds each copy of a queue against the leader's, its counts against its messages, and those against what clients hold.
func (r *run) checkReplicas(f *findings, q *queue) {
	leader := r.leaderOf(f, q)
	if leader == nil {
		return
	}
	want := leader.Contents(q.name)
	for _, n := range leader.Replicas(q.name) {
		got, bytes := n.Contents(q.name), 0
		for _, m := range got.Messages {
			bytes += len(m.Body)
		}
		if count, size := got.Ready.Count+got.Unacked.Count, got.Ready.Bytes+got.Unacked.Bytes; count != len(got.Messages) || size != int64(bytes) {
			f.add("wrong counts: %s on %s counts %+v, and has %d messages of %d bytes", q.name, n, got.Depth, len(got.Messages), bytes)
		}
		if a, b := sortedNames(got), sortedNames(want); !slices.Equal(a, b) {
			f.add("replicas differ: %s has %v on %s, and %v on its leader %s", q.name, a, n, b, leader)
		}
	}
	held, bytes := 0, 0
	for _, c := range r.connectionsOf(q) {
		for _, d := range c.held() {
			if !c.closed {
				held, bytes = held+1, bytes+len(d.body)
			}
		}
	}
	if want.Unacked.Count != held || want.Unacked.Bytes != int64(bytes) {
		f.add("wrong holdings: %s counts %+v unacknowledged, and its consumers hold %d messages of %d bytes", q.name, want.Unacked, held, bytes)
	}
	if q.dropsHead() && q.exceeds(want.Ready.Count, int(want.Ready.Bytes)) {
		f.add("over its limit: %s has %+v ready", q.name, want.Ready)
	}
}

func sortedNames(c simcluster.Contents) (names []string) {
	for _, m := range c.Messages {
		names = append(names, nameOf(string(m.Body)))
	}
	slices.Sort(names)
	return names
}

func (r *run) checkExclusiveQueues(f *findings) {
	for _, c := range r.connectionsOf(nil) {
		declared := slices.ContainsFunc(c.requests, func(r *request) bool { return r.what == declaring })
		for _, n := range r.cluster.Nodes {
			if exists := n.Broker().Queue("/", exclusiveQueueOf(c)) != nil; declared && exists == c.closed {
				f.add("exclusive queue: that of %s exists on %s: %t; the connection is closed: %t", c, n, exists, c.closed)
			}
		}
	}
}

// checkLastConsumersLeave lets the consumers go, at times just as a leader dies, and expects the mortal queues to follow.
func (r *run) checkLastConsumersLeave() {
	i := slices.IndexFunc(r.queues, (*queue).mortal)
	if i < 0 {
		return
	}
	q := r.queues[i]
	var subscribed []int
	r.require(settling, func(f *findings) {
		subscribed = nil
		for _, c := range r.connectionsOf(q) {
			if !c.closed && c.subscription != nil && c.subscription.succeeded() {
				subscribed = append(subscribed, c.node)
			}
		}
		if r.leaderOf(f, q) != nil && len(subscribed) < q.consumers {
			f.add("no subscription: %s has %d consumers of %d", q.name, len(subscribed), q.consumers)
		}
	})
	leader := slices.Index(r.cluster.Nodes, r.cluster.Nodes[0].Placement(q.name).Leader)
	restart := func() {}
	if leader >= 0 && q.replicated() && !slices.Contains(subscribed, leader) {
		restart = r.begin(pick(r.dice, kill, stop, paused), []int{leader})
	}
	r.enter(leaving)
	time.Sleep(r.between(0, 3*time.Second))
	restart()
	limit := settling
	lost := func(c *connection) bool {
		ousted := min(r.nodeEnded(c), c.dropped-lag) < c.left || anyIn(r.leaseLost(c.node, q), span{c.opened - lag, c.left})
		return c.subscription != nil && (ousted || slices.ContainsFunc(c.requests, (*request).metOutage))
	}
	r.inspect(func() {
		if slices.ContainsFunc(r.connectionsOf(q), lost) { // the queue may still wait for that one to come back
			limit += grace
		}
	})
	r.require(limit, func(f *findings) {
		for _, n := range r.cluster.Nodes {
			if n.Broker().Queue("/", q.name) != nil {
				f.add("not deleted: %s outlasts its consumers on %s", q.name, n)
			}
		}
	})
}
