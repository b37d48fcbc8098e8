package broker

import (
	"errors"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

// The broker's side of a cluster is declared here, and not yet built: it does not follow the other nodes' changes.

// PeerLink carries frames to another node and back, in order.
type PeerLink interface {
	Send(parts ...[]byte)
	Receive() ([]byte, error)
	Close() error
}

// Cluster is what a broker needs of the cluster that its node belongs to.
type Cluster struct {
	Self           uint32
	Host           *consensus.Host
	Definitions    *consensus.Group
	Dial           func(node uint32) (PeerLink, error)
	Reachable      func(node uint32) bool
	Damaged        func() error
	Repaired       func()
	Suspect, Force bool
}

func (b *Broker) Join(Cluster) error                           { return nil }
func (b *Broker) Follow(commands []catalog.Command) error      { return b.catalog.Apply(commands...) }
func (b *Broker) ServePeer(uint32, PeerLink)                   {}
func (b *Broker) PeerChanged(uint32)                           {}
func (b *Broker) Leave()                                       {}
func (b *Broker) Clustered() bool                              { return false }
func (b *Broker) QueuesOn(uint32) (classic, replicas []string) { return nil, nil }
func (b *Broker) AddReplica(_, _ string, _ uint32) error       { return errors.ErrUnsupported }
func (b *Broker) RemoveReplica(_, _ string, _ uint32) error    { return errors.ErrUnsupported }
func (b *Broker) Rebalance() (int, error)                      { return 0, errors.ErrUnsupported }
func (b *Broker) RefreshFigures()                              {}
