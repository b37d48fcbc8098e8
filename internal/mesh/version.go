package mesh

import (
	"fmt"
	"net"
)

// The versions of the cluster protocol that this release speaks, with all its services.
// docs/cluster-protocol.md says when to raise each.
const (
	MinVersion = 2
	Version    = 2
)

// Versions is the range of versions that a node speaks.
type Versions struct{ Lowest, Highest uint32 }

func (v Versions) String() string {
	if v.Lowest == v.Highest {
		return fmt.Sprint("version ", v.Lowest)
	}
	return fmt.Sprint("versions ", v.Lowest, " to ", v.Highest)
}

// negotiate returns the highest version that both nodes speak.
func (v Versions) negotiate(other Versions) (uint32, *Refusal) {
	common := min(v.Highest, other.Highest)
	if common < max(v.Lowest, other.Lowest) {
		return 0, v.mismatch(other)
	}
	return common, nil
}

func (v Versions) mismatch(other Versions) *Refusal {
	return &Refusal{Text: fmt.Sprintf("the other node speaks %v of the cluster protocol, and this one %v: upgrade the older node", other, v)}
}

// VersionOf returns the version that the two ends of a connection from this package have agreed on.
func VersionOf(c net.Conn) uint32 {
	if secure, ok := c.(*conn); ok {
		return secure.version
	}
	return Version // a node's connection to itself
}

// Version returns the version that the two ends of the link have agreed on.
func (l *Link) Version() uint32 { return VersionOf(l.conn) }

// CommonVersion returns the highest version that this node and all the given ones speak. A node
// that is down may come back as any release, so it counts as the lowest that this one would accept.
func (m *Mesh) CommonVersion(nodes ...uint32) uint32 {
	own := m.port.opts.Versions
	common := own.Highest
	for _, node := range nodes {
		common = min(common, max(m.State(node).Version, own.Lowest))
	}
	return common
}
