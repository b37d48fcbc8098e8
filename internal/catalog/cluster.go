package catalog

// The definitions here exist only in a cluster.

// ClusterNameParameter is the global parameter that names a cluster, or a lone node.
const ClusterNameParameter = "cluster_name"

// Member is a node of a cluster. Its key is ID, which is never reused.
type Member struct {
	ID uint32
	// Instance tells its replica of the definitions from those that it had before.
	Instance      uint32
	Name, Address string
	// A RAM member does not vote on definitions, and a Gateway is given no queues.
	RAM, Gateway, Leaving bool
}

func (m Member) address() address {
	return address{scope{kind: kindMember}, string(fields{}.number(uint64(m.ID)))}
}

func (m Member) value() fields {
	return fields{}.number(uint64(m.Instance)).text(m.Name).text(m.Address).flag(m.RAM).flag(m.Gateway).flag(m.Leaving)
}

func (Member) decode(at address, r fieldReader) Definition {
	key := fieldReader(at.key)
	return Member{uint32(key.number()), uint32(r.number()), r.text(), r.text(), r.flag(), r.flag(), r.flag()}
}

// Fact is a record that a cluster keeps of itself. Its key is Name.
type Fact struct {
	Name  string
	Value []byte
}

func (f Fact) address() address { return addressOf(kindFact, "", f.Name) }

func (f Fact) value() fields { return fields{}.bytes(f.Value) }

func (Fact) decode(at address, r fieldReader) Definition { return Fact{at.name(), r.bytes()} }

// Placement says which nodes hold a queue. Its key is VHost and Name, the queue's.
// A queue without one is on the cluster's first node.
type Placement struct {
	VHost, Name string
	// Home holds the queue if it has no Replicas, and held it before it had any.
	Home uint32
	// Size, if not zero, is how many replicas an operator has chosen for it.
	Size int
	// Converted says that Home had messages to hand to the first replica.
	Converted bool
	// LastInstance is the highest Instance that any replica has had.
	LastInstance uint32
	// Founders, which never change, began the queue's Raft group.
	Founders, Replicas []Replica
}

// Replica is one copy of a queue.
type Replica struct {
	Node, Instance uint32
	// Joining says that it may not have caught up yet, and Leaving that it is kept only until its group has let it go.
	Joining, Leaving bool
}

func (p Placement) address() address { return addressOf(kindPlacement, p.VHost, p.Name) }

func (p Placement) value() fields {
	return fields{}.number(uint64(p.Home)).number(uint64(p.Size)).flag(p.Converted).number(uint64(p.LastInstance)).
		replicas(p.Founders).replicas(p.Replicas)
}

func (Placement) decode(at address, r fieldReader) Definition {
	return Placement{at.vhost, at.name(), uint32(r.number()), int(r.number()), r.flag(), uint32(r.number()), r.replicas(), r.replicas()}
}

func (f fields) replicas(replicas []Replica) fields {
	var nested fields
	for _, r := range replicas {
		nested = nested.number(uint64(r.Node)).number(uint64(r.Instance)).flag(r.Joining).flag(r.Leaving)
	}
	return f.bytes(nested)
}

func (r *fieldReader) replicas() (replicas []Replica) {
	for nested := fieldReader(r.text()); nested != ""; {
		replicas = append(replicas, Replica{uint32(nested.number()), uint32(nested.number()), nested.flag(), nested.flag()})
	}
	return replicas
}
