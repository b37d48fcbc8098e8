package consensus

import (
	"bytes"
	"errors"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/buffers"
	"github.com/leveretmq/leveret/segment"
)

// slot is an entry of a replica's log.
type slot struct {
	index, term uint64
	kind        pb.EntryType
	size        int
	total       int    // the sizes of the slots up to and with this one
	data        []byte // nil once it has been evicted, and must be read from the disk
	// buffer is what data lies in. The slot releases it once it is both durable and applied, for then neither Raft, the log's
	// writer nor a job can reach it. A slot that ends in any other way keeps its hold, which leaves the buffer to the collector.
	buffer *buffers.Shared
	at     segment.Position // zero until it is durable
}

func (s *slot) forMachine() bool { return s.kind == entryProposed || s.kind == entrySubmitted }
func (s *slot) onDiskOnly() bool { return s.data == nil && s.size > 0 }

func (s *slot) evict() {
	if s.at != 0 && s.forMachine() {
		s.data, s.buffer = nil, nil
	}
}

// stored is what the log holds of one replica, with the writes that are still under way.
type stored struct {
	self ReplicaID
	// barred marks an id whose state was lost with a damaged log, or in a rollback.
	barred             bool
	term, vote, commit uint64
	// Entries up to base have been trimmed, and live on in the machine. It is zero in a new member that has had no snapshot.
	base, baseTerm uint64
	baseConfig     config
	slots          []*slot
	// stateIn is the segment of the last state record, or zero while one is being written.
	stateIn uint32
}

func (s *stored) last() uint64            { return s.base + uint64(len(s.slots)) }
func (s *stored) slot(index uint64) *slot { return s.slots[index-s.base-1] }

// between returns the slots above one index and up to another.
func (s *stored) between(after, upTo uint64) []*slot {
	after, upTo = max(after, s.base), min(upTo, s.last())
	if after >= upTo {
		return nil
	}
	return s.slots[after-s.base : upTo-s.base]
}

func (s *stored) bytesBetween(after, upTo uint64) int {
	slots := s.between(after, upTo)
	if len(slots) == 0 {
		return 0
	}
	return slots[len(slots)-1].total - slots[0].total + slots[0].size
}

// termAt returns zero for an index that the log does not have.
func (s *stored) termAt(index uint64) uint64 {
	switch {
	case index == s.base:
		return s.baseTerm
	case index < s.base || index > s.last():
		return 0
	}
	return s.slot(index).term
}

// put appends a slot, in place of any from its index on.
func (s *stored) put(next *slot) {
	kept := int(next.index - s.base - 1)
	clear(s.slots[kept:])
	next.total = next.size
	if kept > 0 {
		next.total += s.slots[kept-1].total
	}
	s.slots = append(s.slots[:kept], next)
}

// configAt returns the configuration as of a committed index.
func (s *stored) configAt(index uint64) config {
	c := s.baseConfig
	for _, e := range s.between(s.base, index) {
		switch e.kind {
		case entryForced:
			c = c.alone(s.self)
		case pb.EntryConfChange:
			if change, ok := parseChange(e.data); ok {
				if next, ok := c.after(change); ok {
					c = next
				}
			}
		}
	}
	return c
}

// forget drops the entries up to a committed index.
func (s *stored) forget(index uint64) {
	if index > s.base {
		s.baseConfig, s.baseTerm = s.configAt(index), s.termAt(index)
		s.slots, s.base = slices.Clone(s.between(index, s.last())), index
	}
}

// storage adapts a replica to raft.Storage.
type storage struct{ *replica }

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.term), Vote: new(s.vote), Commit: new(s.commit)}, s.config.state(), nil
}

func (s storage) FirstIndex() (uint64, error) { return s.base + 1, nil }
func (s storage) LastIndex() (uint64, error)  { return s.last(), nil }

func (s storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.base:
		return 0, raft.ErrCompacted
	case index > s.last():
		return 0, raft.ErrUnavailable
	}
	return s.termAt(index), nil
}

func (s storage) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	if lo <= s.base {
		return nil, raft.ErrCompacted
	}
	reader := s.host.wal.log.NewReader()
	defer reader.Release()
	var entries []*pb.Entry
	size := uint64(0)
	for _, e := range s.between(lo-1, hi-1) {
		size += uint64(e.size + entryOverhead)
		if size > maxSize && len(entries) > 0 {
			break
		}
		data := e.data
		if e.onDiskOnly() && !s.collecting {
			mapped, err := readEntry(&reader, e.at)
			if errors.Is(err, segment.ErrDamaged) && e.index <= s.applied {
				return nil, raft.ErrCompacted // the follower gets a snapshot instead, and Scrub repairs the log
			} else if err != nil {
				s.host.fail(err) // after which nothing is sent; Raft would panic at an error
			}
			data = bytes.Clone(mapped)
		}
		entries = append(entries, newEntry(e.index, e.term, e.kind, data))
	}
	return entries, nil
}

// Snapshot returns only a description. The receiver fetches the machine's state as a stream.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	index := min(s.applied, s.committed)
	if index < s.configIndex || s.witness() { // in the first case, a new member would not find itself in it
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return describeSnapshot(index, s.termAt(index), s.config), nil
}

func describeSnapshot(index, term uint64, c config) *pb.Snapshot {
	return &pb.Snapshot{Data: c.appendTo(nil), Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term, ConfState: c.state()}}
}
