package cluster

import "github.com/leveretmq/leveret/internal/wire"

// encoder is a message of the membership service. docs/cluster-protocol.md lists their fields.
type encoder interface{ encode() []byte }

// decoder is a pointer to such a message.
type decoder[M any] interface {
	*M
	// decodeField takes the reader's current field, and ignores one that it does not know.
	decodeField(*wire.Reader)
}

// noFields is a request or an answer that says nothing in this version.
type noFields struct{}

func (noFields) encode() []byte            { return nil }
func (*noFields) decodeField(*wire.Reader) {}

// nodeInfo is what a node tells one that may want to join it.
type nodeInfo struct {
	Name string
	// Cluster is empty on a lone node.
	Cluster string
	// Blank says that the node has never held definitions.
	Running, Blank bool
}

func (m nodeInfo) encode() (b []byte) {
	b = wire.AppendString(b, 1, m.Name)
	b = wire.AppendString(b, 2, m.Cluster)
	b = wire.AppendBool(b, 3, m.Running)
	return wire.AppendBool(b, 4, m.Blank)
}

func (m *nodeInfo) decodeField(r *wire.Reader) {
	switch r.Field() {
	case 1:
		m.Name = r.String()
	case 2:
		m.Cluster = r.String()
	case 3:
		m.Running = r.Bool()
	case 4:
		m.Blank = r.Bool()
	}
}

// joinRequest asks for a place in the cluster.
type joinRequest struct {
	Name, Address string
	RAM           bool
}

func (m joinRequest) encode() (b []byte) {
	b = wire.AppendString(b, 1, m.Name)
	b = wire.AppendString(b, 2, m.Address)
	return wire.AppendBool(b, 3, m.RAM)
}

func (m *joinRequest) decodeField(r *wire.Reader) {
	switch r.Field() {
	case 1:
		m.Name = r.String()
	case 2:
		m.Address = r.String()
	case 3:
		m.RAM = r.Bool()
	}
}

// joinResponse gives a joining node its id, and the addresses of the members.
type joinResponse struct {
	Cluster string
	Node    uint32
	Peers   map[uint32]string
}

func (m joinResponse) encode() (b []byte) {
	b = wire.AppendString(b, 1, m.Cluster)
	b = wire.AppendUint(b, 2, uint64(m.Node))
	for node, address := range m.Peers {
		peer := wire.AppendUint(nil, 1, uint64(node))
		b = wire.AppendBytes(b, 3, wire.AppendString(peer, 2, address))
	}
	return b
}

func (m *joinResponse) decodeField(r *wire.Reader) {
	switch r.Field() {
	case 1:
		m.Cluster = r.String()
	case 2:
		m.Node = r.Uint32()
	case 3:
		if m.decodePeer(r.Bytes()) != nil {
			r.Fail()
		}
	}
}

func (m *joinResponse) decodePeer(b []byte) error {
	var (
		node    uint32
		address string
	)
	r := wire.NewReader(b)
	for r.Next() {
		switch r.Field() {
		case 1:
			node = r.Uint32()
		case 2:
			address = r.String()
		}
	}
	if m.Peers == nil {
		m.Peers = map[uint32]string{}
	}
	m.Peers[node] = address
	return r.Err()
}

// memberUpdate is the part of a member's definition that the member itself decides.
type memberUpdate struct {
	Node, Instance uint32
	Name, Address  string
	Gateway        bool
}

func (d memberUpdate) encode() (b []byte) {
	b = wire.AppendUint(b, 1, uint64(d.Node))
	b = wire.AppendUint(b, 2, uint64(d.Instance))
	b = wire.AppendString(b, 3, d.Name)
	b = wire.AppendString(b, 4, d.Address)
	return wire.AppendBool(b, 5, d.Gateway)
}

func (d *memberUpdate) decodeField(r *wire.Reader) {
	switch r.Field() {
	case 1:
		d.Node = r.Uint32()
	case 2:
		d.Instance = r.Uint32()
	case 3:
		d.Name = r.String()
	case 4:
		d.Address = r.String()
	case 5:
		d.Gateway = r.Bool()
	}
}
