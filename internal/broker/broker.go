// Package broker holds vhosts, exchanges, sessions and the definitions, and routes messages to queues.
// What holds a queue's messages is behind Backend, and the rest of a cluster is behind Cluster.
// It knows no wire protocol: it borrows from AMQP only the reply codes and the encoding of tables and properties.
//
// Invariants:
//   - A Session, and a Worker, is used by one goroutine at a time.
//   - No call that a front end makes on an event loop waits for a sync, or for a cold read
//     on behalf of a consumer. Such a call returns a function to run elsewhere instead.
//   - Definitions take effect only by the code in apply.go: at the start, on a lone node and in a cluster.
//   - Every operation of a Client or a Session passes Client.authorize, which denies by default.
//
// Lock order: Broker.oneStep, Broker.defining, a sortedQueueList, VHost.mu, a store batch, one queue, then a session's
// channel or the timers. Broker.mu and then the registry may be taken under VHost.mu.
package broker

import (
	"cmp"
	crypto "crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/clock"
	"github.com/leveretmq/leveret/internal/faults"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/tasks"
	"github.com/leveretmq/leveret/segment"
)

// Limits on what a client may send.
const (
	// MaxMessageSize is the default of Options.MaxMessageSize.
	MaxMessageSize = 128 << 20
	// largestMessageSize is the most that the option may say, as in RabbitMQ.
	largestMessageSize = 512 << 20
	// MaxUncommitted bounds the bytes in the open transactions of one client.
	MaxUncommitted = 512 << 20
)

// Options configure a Broker.
type Options struct {
	Catalog *catalog.Catalog
	// Store says where messages go. The broker fills in SyncDefinitions and Logger.
	Store store.Options
	// Seed is what a fresh catalog starts with. The default is DefaultSeed.
	Seed []catalog.Definition
	// Authenticator, if set, returns the source of users. It is given the catalog's, which are the default.
	Authenticator func(*auth.Users) auth.Authenticator
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// AnonymousUser and AnonymousPassword stand in for a client that gives no
	// credentials. The default is guest and guest. The user "none" refuses such clients.
	AnonymousUser, AnonymousPassword string
	// MaxMessageSize bounds a body, in bytes.
	MaxMessageSize int
	// DefaultQueueType, classic or quorum, is for the vhosts that name none.
	DefaultQueueType string
	DisabledFeatures []Feature
	// Faults lets SetFault work.
	Faults bool
	// Cluster is nil unless the node is a member of one at Open.
	Cluster Cluster
	// NodeName is what traced messages say.
	NodeName string
	// ConsumerTimeout is how long a delivery may go unacknowledged, unless its queue or consumer says. Zero is for ever.
	ConsumerTimeout time.Duration
	Logger          *slog.Logger
	// Now gives steady time, and Stepped how far the wall clock is ahead of that, in milliseconds.
	// Without Now, both are package clock's.
	Now, Stepped func() int64
	// Random gives the bits of ids that need not be secret. Any goroutine may call it. The default is math/rand's.
	Random func() uint64
}

// DefaultSeed returns a vhost, and an administrator who may do anything in it.
func DefaultSeed(vhost, user, password string) []catalog.Definition {
	return []catalog.Definition{
		catalog.VHost{Name: vhost, Description: "Default virtual host"},
		catalog.NewUser(user, password, "administrator"),
		catalog.Permission{VHost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"},
	}
}

// Broker is one node's vhosts and the store under them.
type Broker struct {
	Alarms Alarms

	opts      Options
	catalog   *catalog.Catalog
	users     *auth.Users
	auth      auth.Service
	store     *store.Store
	log       *slog.Logger
	clock     brokerClock
	timers    timers
	producers producers
	prepared  queue.PreparedStore
	watch     changeWatch
	faults    faults.Registry
	workers   sync.Pool
	done      chan struct{}
	env       queue.Env

	interrupt sync.Once

	cluster      atomic.Pointer[Cluster] // nil on a lone node
	transientIDs atomic.Uint64
	flushing     atomic.Bool

	// defining makes changes to vhosts, users, permissions and parameters take turns.
	defining sync.Mutex
	claims   sync.Map // from the id of an exclusive queue that is being declared to its *Client
	disabled sync.Map // of Feature
	registry registry
	// oneStep is read-locked by a transaction that counts on its queues staying in this node's log.
	oneStep sync.RWMutex

	clientIDs    clientIDs
	transactions openTransactions

	mu     sync.RWMutex
	vhosts map[string]*VHost
	// What deleted vhosts had counted.
	pastCounts  counts
	pastTraffic volume
}

// Open recovers a broker from its catalog and store. The caller then calls Run, or else Tick.
func Open(opts Options) (*Broker, error) {
	if opts.Now == nil {
		opts.Now, opts.Stepped = clock.Now, clock.Stepped
	} else if opts.Stepped == nil {
		opts.Stepped = func() int64 { return 0 }
	}
	if opts.Random == nil {
		opts.Random = rand.Uint64
	}
	if opts.Seed == nil {
		opts.Seed = DefaultSeed("/", "guest", "guest")
	}
	if opts.AnonymousUser == "" {
		opts.AnonymousUser, opts.AnonymousPassword = "guest", "guest"
	}
	opts.MaxMessageSize = cmp.Or(opts.MaxMessageSize, MaxMessageSize)
	if opts.MaxMessageSize < 0 || opts.MaxMessageSize > largestMessageSize {
		return nil, fmt.Errorf("the maximum message size must be from 1 to %d bytes", largestMessageSize)
	}
	if err := policy.CheckDefaultQueueType(opts.DefaultQueueType); err != nil {
		return nil, err
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Store.SyncDefinitions, opts.Store.Logger = opts.Catalog.Flush, opts.Logger
	b := &Broker{opts: opts, catalog: opts.Catalog, log: opts.Logger, done: make(chan struct{}), vhosts: map[string]*VHost{}}
	b.users = auth.NewUsers(b.catalog, b.log)
	b.auth = auth.Service{
		Authenticator: b.users, LoopbackUsers: opts.LoopbackUsers, AnonymousUser: opts.AnonymousUser, AnonymousPassword: opts.AnonymousPassword,
	}
	if opts.Authenticator != nil {
		b.auth.Authenticator = opts.Authenticator(b.users)
	}
	s, err := store.Open(opts.Store)
	if err != nil {
		return nil, err
	}
	b.store = s
	b.env = queue.Env{
		Store: s, Log: b.log, Clock: &b.clock, Timers: &b.timers, Workers: workerPool{b}, Prepared: &b.prepared, Done: b.done, RunID: opts.Random(),
	}
	if opts.Cluster != nil {
		opts.Cluster.Attach(b)
		b.cluster.Store(&opts.Cluster)
	}
	b.clock.steady, b.clock.stepped = opts.Now, opts.Stepped
	b.clock.resume(s.Clock())
	b.followWallClock()
	b.timers.sooner, b.timers.busy = tasks.NewSignal(), tasks.NewSignal()
	b.watch.changed = tasks.NewSignal()
	b.registry.clients, b.registry.users = map[string]*Client{}, map[string]usage{}
	for _, f := range opts.DisabledFeatures {
		b.SetFeature(f, false)
	}
	b.workers.New = func() any { return b.NewWorker() }
	if err := b.load(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return b, nil
}

// Close stops the broker. Its clients must be closed, and Run must have returned. The catalog stays open.
func (b *Broker) Close() error {
	b.Leave()
	b.followWallClock()
	return b.store.Close()
}

// Interrupt makes Run and every wait return, ahead of Close.
func (b *Broker) Interrupt() { b.interrupt.Do(func() { close(b.done) }) }

// Leave is Interrupt, and also ends the broker's work in its cluster, ahead of Close.
func (b *Broker) Leave() {
	b.Interrupt()
	if c := b.Cluster(); c != nil {
		c.Leave()
	}
}

// VHost returns the vhost of a name, or nil.
func (b *Broker) VHost(name string) *VHost {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.vhosts[name]
}

// CheckMessageSize refuses a body that is over the limit.
func (b *Broker) CheckMessageSize(size uint64) error {
	if size > uint64(b.opts.MaxMessageSize) {
		return amqperr.Preconditionf("message size %d is larger than configured max size %d", size, b.opts.MaxMessageSize)
	}
	return nil
}

// DefinitionsDirty reports whether a change to the definitions still awaits SyncDefinitions.
// In a cluster none does, for a change takes effect only once a majority has it on disk.
func (b *Broker) DefinitionsDirty() bool { return b.catalog.Dirty() && !b.Clustered() }

// SyncDefinitions blocks until every change to the definitions so far is durable.
func (b *Broker) SyncDefinitions() error { return amqperr.Storage(b.store.SyncDefinitions()) }

func (b *Broker) syncIfDirty() error {
	if !b.DefinitionsDirty() {
		return nil
	}
	return b.SyncDefinitions()
}

// Sync blocks until everything so far is durable, settlements too.
func (b *Broker) Sync() error { return amqperr.Storage(b.store.Sync()) }

// Synced reports whether the position of a Receipt is durable.
func (b *Broker) Synced(at segment.Position) bool { return b.store.Synced(at) }

// AfterSync has w told once the position of a Receipt is durable, or cannot be.
func (b *Broker) AfterSync(at segment.Position, w segment.Waiter) { b.store.AfterSync(at, w) }

// AwaitSync blocks until the position of a Receipt is durable.
func (b *Broker) AwaitSync(at segment.Position) error {
	result := make(syncResult, 1)
	b.AfterSync(at, result)
	return amqperr.Storage(<-result)
}

type syncResult chan error

func (r syncResult) Synced(err error) { r <- err }

// UniqueName returns prefix and 22 characters that nobody can guess.
func UniqueName(prefix string) string {
	var id [16]byte
	_, _ = crypto.Read(id[:]) // documented never to fail
	return prefix + base64.RawURLEncoding.EncodeToString(id[:])
}
