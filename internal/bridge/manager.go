// Package bridge moves messages between brokers: shovels, federation links, and the pulls of a migration.
// Both ends are AMQP connections, also when one is this broker.
//
// Invariants:
//   - Unless its ack mode says otherwise, a message is acknowledged at its source only after its target has confirmed it.
//   - No trouble at a link's target hands a message back to its source.
//   - At most one link of a key runs at a time. Its successor waits for it to end.
//   - Nothing that is logged or reported holds a password.
//   - With no shovel and no federation policy, nothing runs but one goroutine that waits for a change of parameters.
package bridge

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/tasks"
)

// The features that turn bridges off, under the names of RabbitMQ's plugins.
const (
	featureShovel     broker.Feature = "rabbitmq_shovel"
	featureFederation broker.Feature = "rabbitmq_federation"
	featureExchanges  broker.Feature = "rabbitmq_exchange_federation"
	featureQueues     broker.Feature = "rabbitmq_queue_federation"
)

// Needs returns the feature without which a parameter of a component has no effect, or "".
func Needs(component string) broker.Feature {
	return map[string]broker.Feature{
		spec.ComponentShovel: featureShovel, spec.ComponentUpstream: featureFederation, spec.ComponentUpstreamSet: featureFederation,
	}[component]
}

// Options configure a Manager. Its functions are called only between Start and Close.
type Options struct {
	Broker *broker.Broker
	// Connect returns a socket on which this broker speaks AMQP to the client that admit returns.
	Connect     func(admit func(vhost string) (*broker.Client, error)) (net.Conn, error)
	ClusterName func() string
	// Owns says whether this node runs the shovel, or the links of the exchange, of a name. Nil is all.
	Owns func(vhost, name string) bool
	// HasMajority says whether this node reaches a majority of its cluster. Without one it runs no link, since
	// the other side of a partition does. Nil is always. Call Refresh when this or Owns may answer differently.
	HasMajority func() bool
	Logger      *slog.Logger
}

// Manager keeps a link running for each shovel, and for each upstream of each federated exchange and queue.
type Manager struct {
	opts    Options
	ctx     context.Context
	stop    context.CancelFunc
	refresh tasks.Signal
	running sync.WaitGroup
	// suspended says that links are stopped for want of a majority. It belongs to follow.
	suspended bool

	mu    sync.Mutex
	links map[key]*link
	// leaving are links that were told to end, and may not have.
	leaving map[key]*link
	// pulls has a channel for each queue that is being pulled into, which is closed when that ends.
	pulls map[key]chan struct{}
}

// New returns a Manager that runs nothing until Start.
func New(opts Options) *Manager {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	m := &Manager{opts: opts, refresh: tasks.NewSignal(), links: map[key]*link{}, leaving: map[key]*link{}, pulls: map[key]chan struct{}{}}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Start starts the links, and follows the definitions from then on.
func (m *Manager) Start() { m.running.Go(m.follow) }

// Close ends every link and pull. What they have on upstreams stays, to gather messages until the next start.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.running.Wait()
}

// Refresh has the manager look again at what it should run. It does not block.
func (m *Manager) Refresh() { m.refresh.Notify() }

func (m *Manager) follow() {
	for began := time.Now(); ; began = time.Now() {
		m.reconcile()
		if !throttle(m.ctx, time.Since(began)) {
			return
		}
		select {
		case <-m.opts.Broker.Changes():
		case <-m.refresh:
		case <-m.ctx.Done():
			return
		}
	}
}

// throttle sleeps after a scan of the definitions, so that however fast the topology changes, scans take a small share of a core.
func throttle(ctx context.Context, took time.Duration) bool {
	return sleep(ctx, min(max(20*took, time.Millisecond), time.Second))
}

// sleep reports whether it slept to the end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *Manager) reconcile() {
	// A shovel that has deleted itself is forgotten before the plan is read. Otherwise a plan that still had it would run it twice.
	m.mu.Lock()
	maps.DeleteFunc(m.links, func(_ key, l *link) bool { return l.deleted.Load() })
	m.mu.Unlock()

	plan := m.plan()
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.leaving, func(_ key, l *link) bool { return l.ended() })
	for k, l := range m.links {
		next := plan[k]
		unchanged := reflect.DeepEqual(next.job, l.job)
		if !unchanged && k.kind == Exchange {
			l.successors.Store(new(successorsOf(k, plan)))
		}
		if !unchanged || !next.here {
			m.retire(l)
		}
	}
	for k, task := range plan {
		if l := m.links[k]; l != nil {
			l.changed.Notify()
		} else if task.here {
			m.launch(task.job)
		}
	}
}

// successorsOf returns the jobs of the exchange that a key names.
func successorsOf(old key, plan map[key]task) (successors []job) {
	for k, task := range plan {
		if k.kind == old.kind && k.vhost == old.vhost && k.name == old.name {
			successors = append(successors, task.job)
		}
	}
	return successors
}

// retire needs mu.
func (m *Manager) retire(l *link) {
	l.cancel()
	delete(m.links, l.key)
	m.leaving[l.key] = l
}

// launch needs mu.
func (m *Manager) launch(j job) {
	if m.ctx.Err() != nil {
		return
	}
	l := newLink(m, j)
	ctx, cancel := context.WithCancel(m.ctx)
	l.cancel = cancel
	m.links[l.key] = l
	predecessor := m.leaving[l.key]
	m.running.Go(func() {
		if predecessor != nil {
			<-predecessor.done
		}
		l.run(ctx)
	})
}

// awaitStart waits until this node's links for some jobs have connected or failed.
func (m *Manager) awaitStart(ctx context.Context, jobs []job) {
	starting := func(j job) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		l := m.links[j.describe().key()]
		return l != nil && l.snapshot().State == Starting
	}
	for slices.ContainsFunc(jobs, starting) && ctx.Err() == nil {
		sleep(ctx, 10*time.Millisecond)
	}
}

// Statuses describes the links of this node, by vhost and name.
func (m *Manager) Statuses() []Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make([]Status, 0, len(m.links))
	for _, l := range m.links {
		all = append(all, l.snapshot())
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Upstream, b.Upstream), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Restart has the link of an id connect afresh, and reports whether this node has one.
// One that waits for its target does so only there. Otherwise a script that restarts failing links would use up its messages' deliveries.
func (m *Manager) Restart(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for k, l := range m.links {
		switch {
		case k.id() != id:
			continue
		case l.progress.waitsForTarget():
			l.progress.reconnect.Notify()
		case !l.finished.Load():
			m.retire(l)
			m.launch(l.job)
		}
		return true
	}
	return false
}
