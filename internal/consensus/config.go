package consensus

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	maxMembers = 1024
	// maxRemoved is how many of the latest removals a group remembers.
	maxRemoved = 64
)

// config is a group's committed membership. Its slices are never changed in place.
type config struct {
	voters, learners []ReplicaID // sorted
	removed          []ReplicaID // oldest first
	// version and digest identify the desired configuration that the last change was a step towards.
	version, digest uint64
}

func sortedIDs(ids []ReplicaID) []ReplicaID {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id ReplicaID) bool { return !id.valid() })
	slices.Sort(ids)
	return slices.Compact(ids)
}

func without(ids []ReplicaID, unwanted ...ReplicaID) []ReplicaID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ReplicaID) bool { return slices.Contains(unwanted, id) })
}

func (c *config) votes(id ReplicaID) bool      { return slices.Contains(c.voters, id) }
func (c *config) has(id ReplicaID) bool        { return c.votes(id) || slices.Contains(c.learners, id) }
func (c *config) wasRemoved(id ReplicaID) bool { return slices.Contains(c.removed, id) }
func (c *config) all() []ReplicaID             { return slices.Concat(c.voters, c.learners) }

func majority(voters []ReplicaID, counts func(ReplicaID) bool) bool {
	n := 0
	for _, id := range voters {
		if counts(id) {
			n++
		}
	}
	return n > len(voters)/2
}

func (c *config) state() *pb.ConfState {
	state := &pb.ConfState{AutoLeave: new(false)}
	for _, id := range c.voters {
		state.Voters = append(state.Voters, uint64(id))
	}
	for _, id := range c.learners {
		state.Learners = append(state.Learners, uint64(id))
	}
	return state
}

func (c *config) recordRemoved(ids ...ReplicaID) {
	c.removed = slices.Concat(c.removed, ids)
	c.removed = c.removed[max(len(c.removed)-maxRemoved, 0):]
}

// alone is the configuration after Force.
func (c config) alone(self ReplicaID) config {
	c.recordRemoved(without(c.all(), self)...)
	return config{voters: []ReplicaID{self}, removed: without(c.removed, self)}
}

// after returns the configuration that a change leads to, or false if the change is void.
func (c config) after(change *pb.ConfChange) (config, bool) {
	id := ReplicaID(change.GetNodeId())
	c.voters, c.learners = without(c.voters, id), without(c.learners, id)
	switch change.GetType() {
	case pb.ConfChangeAddNode:
		c.voters = sortedIDs(append(c.voters, id))
	case pb.ConfChangeAddLearnerNode:
		c.learners = sortedIDs(append(c.learners, id))
	default:
		c.recordRemoved(id)
	}
	desired := decoder{rest: change.GetContext()}
	c.version, c.digest = max(c.version, desired.number()), desired.number()
	return c, len(c.voters) > 0 && len(c.voters)+len(c.learners) <= maxMembers
}

func parseChange(data []byte) (*pb.ConfChange, bool) {
	change := &pb.ConfChange{}
	if proto.Unmarshal(data, change) != nil {
		return nil, false
	}
	known := []pb.ConfChangeType{pb.ConfChangeAddNode, pb.ConfChangeAddLearnerNode, pb.ConfChangeRemoveNode}
	return change, ReplicaID(change.GetNodeId()).valid() && slices.Contains(known, change.GetType())
}

func appendIDs(dst []byte, lists ...[]ReplicaID) []byte {
	for _, ids := range lists {
		dst = appendNumbers(dst, uint64(len(ids)))
		for _, id := range ids {
			dst = appendNumbers(dst, uint64(id))
		}
	}
	return dst
}

func (c *config) appendTo(dst []byte) []byte {
	return appendNumbers(appendIDs(dst, c.voters, c.learners, c.removed), c.version, c.digest)
}

func (d *decoder) config() (c config) {
	for _, ids := range []*[]ReplicaID{&c.voters, &c.learners, &c.removed} {
		for n := d.upTo(maxMembers); n > 0 && !d.bad; n-- {
			*ids = append(*ids, d.replica())
		}
	}
	c.version, c.digest = d.number(), d.number()
	all := c.all()
	d.require(len(sortedIDs(all)) == len(all) && slices.IsSorted(c.voters) && slices.IsSorted(c.learners))
	d.require(len(c.voters) > 0 || len(all) == 0)
	return c
}

// desiredConfig turns the argument of Want into a configuration.
func desiredConfig(m Members) config {
	c := config{voters: sortedIDs(m.Voters), learners: without(sortedIDs(m.Learners), m.Voters...), version: m.Version}
	c.digest = xxhash.Sum64(appendIDs(nil, c.voters, c.learners))
	return c
}
