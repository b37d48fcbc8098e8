// Package consensus runs many Raft groups on one node, over one write-ahead log. It has no sockets.
//
// Invariants:
//   - Term, vote and entries are durable before any reply that depends on them, and after a failed
//     sync nothing more is acknowledged.
//   - A Machine is given only committed entries, and is synced before the log forgets them.
//   - A node reads no message from another that remembers more of its log than the log holds.
//   - A group with nothing to do has no timer and sends nothing.
package consensus

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/leveretmq/leveret/segment"
)

// MaxData is the most that one entry can hold.
const MaxData = 1 << 30

var (
	// ErrNoMajority means that a request certainly had no effect.
	ErrNoMajority = errors.New("no majority of the group's members can be reached")
	// ErrUnknown means that a request may or may not take effect.
	ErrUnknown = errors.New("the outcome is not known")
	// ErrTooLarge refuses data of more than MaxData.
	ErrTooLarge = errors.New("too large to replicate")
)

// ReplicaID is node<<32 | instance. It is never reused in a group: a replica that has lost or
// dropped its state comes back under a new one.
type ReplicaID uint64

// Replica returns the id of an instance on a node. Nodes count from 1.
func Replica(node, instance uint32) ReplicaID { return ReplicaID(node)<<32 | ReplicaID(instance) }

// Node returns the node that holds the replica.
func (r ReplicaID) Node() uint32 { return uint32(r >> 32) }

// Instance tells the replica from others that its node has had in the same group.
func (r ReplicaID) Instance() uint32 { return uint32(r) }

func (r ReplicaID) String() string { return fmt.Sprintf("%d.%d", r.Node(), r.Instance()) }

// Members is a group's configuration. Learners get every entry but have no vote.
type Members struct {
	Voters, Learners []ReplicaID
	// Version, for Want, says how recent the request is: it is higher on any node that knows more.
	// A leader never undoes the steps that were taken for a higher one.
	Version uint64
}

// Machine is the state that a group replicates.
//
// Calls of Apply, Lead, Aligned, Have and Restore never overlap; Snapshot and Sync may overlap
// them. None is made under a lock, so a Machine may call any method of Host or Group that does not block.
type Machine interface {
	// Apply is given committed data in order. Indexes rise, with gaps. After a restart or Restore, entries that the machine
	// already reflects may come again. data is valid only during the call. own says that it came
	// from Propose in the term that this replica now leads. result goes to Submit's caller. After a failure the same
	// entry is tried again later, and the replica gives up leading.
	Apply(index uint64, data []byte, own bool) (result, failure error)
	// Lead with a term other than 0 says that this replica leads, and has applied everything that
	// any earlier term will ever commit. Terms rise over the whole group. 0 says that it no longer leads.
	Lead(leaderTerm uint64)
	// Aligned tells the leader that the committed configuration is what Want last said. It is repeated when a member reports damage.
	Aligned(m Members)
	// Have returns what a receiver tells the sender before a snapshot.
	Have() []byte
	// Snapshot writes a stream that reflects at least all that was applied before the call.
	Snapshot(have []byte, w io.Writer) error
	// Restore merges a stream in. It may be cut off anywhere, and then be repeated or be followed by
	// the entries after the last one applied. Sync follows it.
	Restore(r io.Reader) error
	// Sync makes all that has been applied durable.
	Sync() error
}

// Lookahead is a Machine that looks ahead at entries before it applies them. As a follower it gets them a moment late, and many together.
type Lookahead interface {
	// LookAhead shows committed entries, in order, while Apply has yet to be given those of the call before. It may leave any out.
	// They are valid only during the call, which overlaps as Apply does.
	LookAhead(entries [][]byte)
}

// Transport reaches other nodes.
type Transport interface {
	// Send never blocks. It borrows the parts of one frame until it calls sent. It may lose the frame, and then need not call.
	Send(node uint32, parts [][]byte, sent func())
	// Stream connects to the node's ServeStream.
	Stream(node uint32) (io.ReadWriteCloser, error)
}

// Options configure a Host.
type Options struct {
	Node uint32
	// Dir is for the log alone.
	Dir segment.FS
	// SegmentSize is the size of the log's files. Zero means 32 MiB.
	SegmentSize int
	NoSync      bool
	Transport   Transport
	Logger      *slog.Logger
	// Force durably makes this node the only voter of every stored group, and commits all that it has.
	Force bool
	// OnDamage, if set, is called before a damaged log is set aside, to record durably that this
	// node's replica ids must not be used again. Its error fails Open and leaves the log alone.
	OnDamage func(cause error) error
	// OnRollback, if set, is called when another node proves that the log is an old copy, by which time every replica is barred.
	// It must durably raise Instance above both its present value and the one that the other node remembers.
	OnRollback func(remembered uint32) error
	// Instance, if set, returns a number that OnDamage and OnRollback raise.
	Instance func() uint32
	// OnFailure, if set, is told once, on a goroutine of the host, that the log has failed for good.
	OnFailure func(err error)
}

// GroupOptions describe this node's replica of a group.
type GroupOptions struct {
	ID   uint64
	Self ReplicaID
	// Founders are the first voters, the same on each of them. The first campaigns at once.
	Founders []ReplicaID
	// Filled says that the sole founder's machine already holds state, which is synced before it
	// leads. Every later member begins with a snapshot.
	Filled bool
	// Force is Options.Force for this group alone. A replica that has no state founds the
	// group alone, as Filled.
	Force bool
	// Damaged is Group.SetDamaged from the start. A replica that has no stored state is then barred.
	Damaged bool
	Machine Machine
}

// Status is what a replica knows of its group.
type Status struct {
	Leader                ReplicaID // zero if none is known
	Term, Commit, Applied uint64
	Members               Members
	// Lag gives, on the leader, how many entries each member is behind.
	Lag map[ReplicaID]uint64
	// Absent lists, on the leader, the members that do not answer or whose disks hang, and Damaged those that are to be replaced.
	Absent, Damaged []ReplicaID
	// Settled says, on the leader, that a majority of the present voters has all that was committed before they became the voters.
	Settled bool
	// Stalled says that this replica's disk or machine hangs, and Barred that its state is lost, so that it takes no part.
	Stalled, Barred bool
}
