// Package admin is the one set of operations by which people run a broker. The
// HTTP API is a thin layer over it, and the command line and the console use that API.
//
// Invariants:
//   - Every operation is a method of Actor, and checks the actor's role and vhosts before it looks or acts.
//   - Configure, write and read permissions are the broker's to check, as for any other protocol.
//   - An operation that returns nil is durable, and one that is refused has changed nothing.
package admin

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/bridge"
	"github.com/leveretmq/leveret/internal/broker"
)

// Node is the process that the broker runs in.
type Node interface {
	// Status is called for each request that needs it, and once a second while messages move.
	Status() NodeStatus
}

// NodeStatus is what a node knows and the broker does not.
type NodeStatus struct {
	Name                                  string
	Started                               time.Time
	DataDir                               string
	ConfigFiles, LogFiles, EnabledPlugins []string
	Listeners                             []Listener

	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
	FilesUsed, FilesLimit   int64
}

// Listener is a port that the node listens on.
type Listener struct {
	// Protocol is RabbitMQ's name for it, such as "amqp" or "amqp/ssl".
	Protocol, IP       string
	Port               int
	TLS                bool
	CertificateExpires time.Time
}

// Options configure a Service.
type Options struct {
	Broker *broker.Broker
	Node   Node
	// Cluster may be nil, for a node that stays alone.
	Cluster Cluster
	// Bridges may be nil, for no shovels and no federation.
	Bridges *bridge.Manager
	Logger  *slog.Logger
}

// Service hands out actors, and keeps the broker's rates and history.
type Service struct {
	broker  *broker.Broker
	node    Node
	cluster Cluster
	bridges *bridge.Manager
	log     *slog.Logger
	sampler *sampler
	// aliveness lets one check at a time use the queue that all share.
	aliveness sync.Mutex
}

// New starts a service. Close it before the broker.
func New(opts Options) *Service {
	s := &Service{broker: opts.Broker, node: opts.Node, cluster: opts.Cluster, bridges: opts.Bridges, log: cmp.Or(opts.Logger, slog.Default())}
	if err := s.ensureClusterID(); err != nil {
		s.log.Warn("cannot store the cluster's id", "error", err)
	}
	s.sampler = startSampler(opts.Broker, opts.Node)
	return s
}

// Close stops the sampling.
func (s *Service) Close() { s.sampler.stop() }
