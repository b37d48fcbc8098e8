package schedules

import (
	"fmt"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/placement"
	"github.com/leveretmq/leveret/test/internal/simcluster"
	"github.com/leveretmq/leveret/test/internal/target"
)

var (
	planned = []faultKind{stop, stop, stop, stopApp, replicaChange, mirroring}
	// overlapping may happen beside each other. Changes of membership wait for a healthy cluster, as an operator would.
	overlapping = []faultKind{stop, stopApp, kill, kill, powerLoss, powerLoss, paused, paused, hungDisk, partition, partition, mute, deaf, cutLink, brokenLink, clockStep}
	membership  = []faultKind{join, forget, oldCopy, replicaChange, mirroring}
)

// injectFaults runs some rounds, each of which leaves every node running.
func (r *run) injectFaults() {
	kinds := planned
	if !r.oneIn(6) {
		kinds = nil
		for range 1 + r.IntN(4) {
			kinds = append(kinds, pick(r.dice, slices.Concat(overlapping, membership)...))
		}
	}
	time.Sleep(r.between(time.Second, 2*time.Second))
	rounds := 1 + r.IntN(3)
	r.hasty = r.oneIn(5)
	if r.hasty {
		rounds += 3
	}
	for range rounds {
		r.togglePauses()
		if kind := pick(r.dice, kinds...); slices.Contains(membership, kind) {
			r.changeMembership(kind)
		} else {
			r.round(kind)
		}
		if r.hasty || r.oneIn(4) {
			time.Sleep(r.between(0, pick(r.dice, lag, time.Second)))
		} else {
			time.Sleep(recovery + r.between(lag, time.Second))
		}
	}
}

// round has one fault, and now and then another on top.
func (r *run) round(kind faultKind) {
	order := r.Perm(len(r.cluster.Nodes))
	if leader := r.someLeader(); leader >= 0 && r.oneIn(2) {
		order = slices.Insert(slices.DeleteFunc(order, func(n int) bool { return n == leader }), 0, leader)
	}
	victims := 1
	switch {
	case kind == cutLink || kind == brokenLink, kind == partition && len(order) > 3 && r.oneIn(2):
		victims = 2
	case (kind == kill || kind == powerLoss) && r.oneIn(8):
		victims = len(order)
	}
	ends := []func(){r.begin(kind, order[:victims])}
	if second := pick(r.dice, overlapping...); victims < len(order) && second != cutLink && second != brokenLink && r.oneIn(6) {
		time.Sleep(r.between(0, 2*time.Second))
		ends = slices.Insert(ends, r.IntN(2), r.begin(second, order[victims:victims+1]))
	}
	time.Sleep(r.faultLength())
	for _, end := range ends {
		end()
	}
}

func (r *run) faultLength() time.Duration {
	switch n := r.IntN(100); {
	case r.hasty:
		return r.between(0, pick(r.dice, lag, 2*time.Second))
	case n < 1:
		return grace + r.between(time.Second, 10*time.Second)
	case n < 15:
		return lease + r.between(0, 5*time.Second)
	case n < 35:
		return r.between(0, time.Second)
	}
	return r.between(time.Second, 5*time.Second)
}

func (r *run) someLeader() int {
	return slices.Index(r.cluster.Nodes, r.cluster.Nodes[0].Placement(pick(r.dice, r.queues...).name).Leader)
}

// note begins the record of a fault while the clients are busy, and returns the function that ends it.
func (r *run) note(kind faultKind, nodes ...int) (end func(detail ...any)) {
	r.hurry(r.now() + rushLength)
	time.Sleep(r.between(0, rushLength))
	i := len(r.faults)
	r.faults = append(r.faults, fault{kind: kind, nodes: slices.Clone(nodes), span: span{r.now(), never}})
	return func(detail ...any) { r.faults[i].to, r.faults[i].detail = r.now(), fmt.Sprint(detail...) }
}

func (r *run) begin(kind faultKind, victims []int) (end func()) {
	if kind == hungDisk && !simcluster.Exact {
		kind = paused
	}
	var nodes []*simcluster.Node
	for _, i := range victims {
		nodes = append(nodes, r.cluster.Nodes[i])
	}
	ended := r.note(kind, victims...)
	undo := r.strike(kind, nodes)
	return func() {
		undo()
		ended()
	}
}

func (r *run) strike(kind faultKind, nodes []*simcluster.Node) (undo func()) {
	c, n := r.cluster, nodes[0]
	start := func() {
		for _, n := range nodes {
			n.Start()
		}
	}
	switch kind {
	case stop:
		n.Stop()
		return start
	case stopApp:
		n.StopApp()
		return n.StartApp
	case kill, powerLoss:
		for _, n := range nodes {
			if kind == kill {
				n.Kill()
			} else {
				n.LosePower()
			}
		}
		return start
	case paused:
		n.Pause()
		return n.Resume
	case hungDisk:
		n.HangDisk()
		return n.ReleaseDisk
	case brokenLink:
		c.BreakConnections(n, nodes[1])
		return func() {}
	case clockStep:
		r.stepClock(n)
		return func() {}
	}
	r.cut(kind, nodes)
	return c.Heal
}

func (r *run) cut(kind faultKind, nodes []*simcluster.Node) {
	c, n := r.cluster, nodes[0]
	switch kind {
	case partition:
		c.Partition(nodes...)
	case cutLink:
		c.CutOneWay(n, nodes[1])
		if r.oneIn(2) {
			c.CutOneWay(nodes[1], n)
		}
	case mute:
		for _, other := range c.Without(n) {
			c.CutOneWay(n, other)
		}
	case deaf:
		for _, other := range c.Without(n) {
			c.CutOneWay(other, n)
		}
	}
}

// stepClock takes small steps where a large one would put off a deadline beyond the run.
func (r *run) stepClock(n *simcluster.Node) {
	most := time.Hour
	if slices.ContainsFunc(r.queues, func(q *queue) bool { return q.delays || q.messageTTLs || q.ttl+q.retryDelay > 0 }) {
		most = 2 * time.Second
	}
	step := r.millis(-most, most)
	r.steps = append(r.steps, clockChange{slices.Index(r.cluster.Nodes, n), step})
	n.StepClock(step)
}

func (r *run) changeMembership(kind faultKind) {
	time.Sleep(r.calmAfter(r.now()) - r.now())
	r.awaitReplicas()
	nodes := r.cluster.Nodes
	spare := slices.DeleteFunc(r.Perm(len(nodes)), func(n int) bool {
		return slices.ContainsFunc(r.allQueues(), func(q *queue) bool { return !q.replicated() && q.home == n })
	})
	unreplicated := slices.DeleteFunc(r.allQueues(), (*queue).replicated)
	switch {
	case kind == mirroring && len(unreplicated) > 0:
		r.mirror(pick(r.dice, unreplicated...))
	case kind == oldCopy && len(spare) > 0:
		r.restoreOldCopy(spare[0])
	case kind == join && len(nodes) < 5:
		end := r.note(join, len(nodes))
		r.cluster.Add().Start().Join(pick(r.dice, nodes...))
		r.announceNodes()
		r.awaitReplicas()
		end()
	case kind == forget && len(spare) > 0:
		end := r.note(forget, spare[0])
		r.replaceNode(nodes[spare[0]])
		r.awaitReplicas()
		end()
	default:
		r.changeReplicas()
	}
}

func (r *run) mirror(q *queue) {
	end := r.note(mirroring)
	q.mirroring = &span{r.now(), never}
	pick(r.dice, r.cluster.Nodes...).SetPolicy(q.name, `{"pattern":"^`+q.name+`$","apply-to":"queues","definition":{"ha-mode":"all"}}`)
	if r.oneIn(2) { // around the hand-over
		time.Sleep(r.between(0, pick(r.dice, 5*maxDelay, lag)))
		restart := r.begin(pick(r.dice, stop, kill, powerLoss), []int{q.home})
		time.Sleep(r.between(0, 2*time.Second))
		restart()
	}
	r.awaitReplicas()
	q.mirroring.to = r.now()
	end("for ", q.name)
}

func (r *run) restoreOldCopy(node int) {
	n := r.cluster.Nodes[node]
	start := r.begin(stop, []int{node})
	old := n.CopyDisk()
	start()
	time.Sleep(recovery + r.between(lag, 2*time.Second))
	end := r.note(oldCopy, node)
	n.Stop()
	n.Disk = old
	n.Start()
	time.Sleep(recovery)
	r.awaitReplicas()
	end()
}

func (r *run) replaceNode(n *simcluster.Node) {
	rest := r.cluster.Without(n)
	n.StopApp()
	r.cluster.AwaitRunning(rest...)
	target.Must(r.t, pick(r.dice, rest...).Forget(n))
	target.Eventually(r.t, "the node to learn that it is forgotten", n.Membership().Forgotten)
	n.Reset()
	n.Join(pick(r.dice, rest...))
}

// changeReplicas takes a replica from a queue, which is often its leader, and adds one on any node that has none.
func (r *run) changeReplicas() {
	q, via := pick(r.dice, r.allQueues()...), pick(r.dice, r.cluster.Nodes...)
	operator := placement.Of(via.Broker())
	end := r.note(replicaChange)
	defer r.awaitReplicas()
	listed := via.Broker().Queue("/", q.name)
	if !q.replicated() || listed == nil {
		_, err := operator.Rebalance()
		target.Must(r.t, err)
		end("by rebalancing")
		return
	}
	info := listed.Info()
	leaver := pick(r.dice, info.Node, pick(r.dice, info.Members...).Node)
	target.Must(r.t, operator.RemoveReplica("/", q.name, leaver))
	time.Sleep(r.between(0, time.Second))
	target.Eventually(r.t, "a replica to be added", func() bool {
		return operator.AddReplica("/", q.name, pick(r.dice, via.Membership().Members()...).ID) == nil
	})
	r.awaitReplicas()
	end("of ", q.name)
}

// pause is the time from the answer to a pause until the request to resume.
type pause = span

// togglePauses resumes the queues that are paused, and pauses the others that are meant for it.
func (r *run) togglePauses() {
	for _, q := range r.queues {
		if q.paused && !r.resume(q) {
			r.setPaused(q, true)
			q.pauses = append(q.pauses, pause{r.now(), never})
			time.Sleep(2 * lag)
		}
	}
}

func (r *run) resume(q *queue) (wasPaused bool) {
	last := len(q.pauses) - 1
	if last < 0 || q.pauses[last].to != never {
		return false
	}
	q.pauses[last].to = r.now()
	r.setPaused(q, false)
	return true
}

func (r *run) setPaused(q *queue, paused bool) {
	target.Eventually(r.t, "a pause or resume to succeed", func() bool {
		b := pick(r.dice, r.cluster.Nodes...).Broker()
		operator, err := b.Operator("/")
		target.Must(r.t, err)
		defer operator.Close()
		return operator.Pause(q.name, paused) == nil || b.Queue("/", q.name) == nil
	})
}
