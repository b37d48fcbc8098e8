package schedules

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leveretmq/leveret/test/internal/simcluster"
)

// phase is how far a run has come.
type phase int32

const (
	faulting phase = iota
	// holding has producers finish and consumers keep what they hold, so that the replicas can be compared.
	holding
	// draining has consumers acknowledge everything.
	draining
	leaving
)

// rushLength is how long clients hurry around the start of a fault.
const rushLength = 30 * time.Millisecond

// rush makes clients hurry until a time. The channel is closed at the next rush or phase.
type rush struct {
	until moment
	next  chan struct{}
}

// run is one schedule. Clients use only its clock, atomics and channel.
type run struct {
	dice
	t       *testing.T
	cluster *simcluster.Cluster
	began   time.Time
	queues  []*queue
	// hasty makes faults short, and has each strike before the cluster has recovered from the last.
	hasty bool
	timeline

	everyone []*client
	clients  sync.WaitGroup
	open     atomic.Pointer[[]*simcluster.Node] // those that clients know of
	current  atomic.Int32
	rush     atomic.Pointer[rush]
	over     chan struct{}
	// inspections shows the race detector that a client's next write follows the last inspection.
	inspections atomic.Int32
}

// now comes before each change to a client's records.
func (r *run) now() moment {
	r.inspections.Load()
	return time.Since(r.began)
}

// inspect reads the clients' records while every goroutine waits.
func (r *run) inspect(read func()) {
	synctest.Wait()
	read()
	r.inspections.Add(1)
}

func (r *run) phase() phase { return phase(r.current.Load()) }

func (r *run) enter(p phase) {
	r.current.Store(int32(p))
	r.hurry(0)
}

func (r *run) hurry(until moment) {
	if last := r.rush.Swap(&rush{until, make(chan struct{})}); last != nil {
		close(last.next)
	}
}

func (r *run) announceNodes() {
	nodes := slices.Clone(r.cluster.Nodes)
	r.open.Store(&nodes)
}

func (r *run) newClient(name string, q *queue, p protocol) *client {
	c := &client{dice: r.fork(), run: r, name: name, queue: q, protocol: p}
	r.everyone = append(r.everyone, c)
	return c
}

// allQueues includes those for dead letters and output.
func (r *run) allQueues() (all []*queue) {
	for _, q := range r.queues {
		all = append(all, q.deadLetters, q.output, q)
	}
	return slices.DeleteFunc(all, func(q *queue) bool { return q == nil })
}

func runSchedule(t *testing.T, seed uint64) {
	r := &run{dice: newDice(seed), t: t, began: time.Now(), over: make(chan struct{})}
	nodes := pick(r.dice, 3, 3, 3, 3, 4, 5)
	options := simcluster.Options{Seed: seed, MaxDelay: r.between(100*time.Microsecond, maxDelay), SegmentSize: 64 << 10}
	if syncDelay := pick(r.dice, 0, time.Millisecond, maxDelay); simcluster.Exact {
		options.MaxSyncDelay = syncDelay
	}
	r.cluster = simcluster.Start(t, nodes, options)
	defer r.finish()
	r.setUp()
	r.injectFaults()
	r.audit()
}

func (r *run) setUp() {
	nodes := r.cluster.Nodes
	nodes[0].SetPolicy("mirrors", `{"pattern":"-mirrored$","apply-to":"queues","definition":{"ha-mode":"all"}}`)
	for i := range 2 + r.IntN(2) {
		q := randomQueue(r.dice, fmt.Sprint("q", i), len(nodes))
		r.queues = append(r.queues, q)
		if q.twin != nil {
			r.queues = append(r.queues, q.twin)
		}
	}
	r.announceNodes()
	r.enter(faulting)
	for _, q := range r.allQueues() {
		r.declare(q)
	}
	for _, q := range r.queues {
		r.startClients(q)
	}
	if r.oneIn(4) {
		r.clients.Go(r.newClient("owner", nil, amqp).own)
	}
	if r.oneIn(4) {
		for i := range 2 {
			c := r.newClient(fmt.Sprint("claimant", i), nil, jms)
			c.clientID = "contested"
			r.clients.Go(c.claim)
		}
	}
	r.awaitReplicas()
}

func (r *run) finish() {
	synctest.Wait()
	if r.t.Failed() || *showHistory {
		r.t.Log(r.summary())
	}
	if *showHistory {
		r.t.Log(r.history())
	}
	r.t.Logf("fingerprint %016x", r.fingerprint())
	r.enter(leaving)
	close(r.over)
	r.clients.Wait()
}
