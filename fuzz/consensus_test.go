package fuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/internal/consensus"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/internal/wire"
)

// idleReplica is a machine and a network that do nothing.
type idleReplica struct{}

func (idleReplica) Apply(uint64, []byte, bool) (result, failure error) { return nil, nil }
func (idleReplica) Lead(uint64)                                        {}
func (idleReplica) Aligned(consensus.Members)                          {}
func (idleReplica) Have() []byte                                       { return nil }
func (idleReplica) Snapshot([]byte, io.Writer) error                   { return nil }
func (idleReplica) Restore(io.Reader) error                            { return nil }
func (idleReplica) Sync() error                                        { return nil }
func (idleReplica) Send(uint32, [][]byte, func())                      {}

func (idleReplica) Stream(uint32) (io.ReadWriteCloser, error) {
	return cannedStream{bytes.NewReader(raftStream(nil))}, nil // an empty snapshot
}

type cannedStream struct{ io.Reader }

func (cannedStream) Write(p []byte) (int, error) { return len(p), nil }
func (cannedStream) Close() error                { return nil }

// Node 1 is under test, and the fuzzer speaks for node 2.
const (
	ownReplica, peerReplica              = 1 << 32, 2 << 32
	followedGroup, ledGroup, joinedGroup = 1, 2, 3
)

func uvarints(numbers ...uint64) (b []byte) {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// raftMessage follows docs/cluster-protocol.md.
func raftMessage(kind, group, term, logTerm, index, commit uint64, context []byte, entries ...[]byte) []byte {
	fields := wire.AppendBytes(numberFields(kind, group, peerReplica, ownReplica, term, logTerm, index, commit), 11, context)
	return append(wire.AppendBytes(nil, 1, fields), slices.Concat(entries...)...)
}

func raftEntry(kind, term uint64, data []byte) []byte {
	return wire.AppendBytes(nil, 2, wire.AppendBytes(numberFields(kind, term), 3, data))
}

// raftStream is one chunk that holds only the header, and then the empty chunk.
func raftStream(header []byte) []byte {
	length := func(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }
	return slices.Concat(length(4+len(header)), length(len(header)), header, length(0))
}

// FuzzRaftFrames gives a frame and a snapshot request to a follower, a leader and a joiner. What they store must open again.
func FuzzRaftFrames(f *testing.F) {
	ticket := make([]byte, 16)
	members := uvarints(1, peerReplica, 1, ownReplica, 0, 0, 0)
	removal := uvarints(2<<3, 1, 3<<3, peerReplica)
	ask := raftStream(numberFields(ledGroup, ownReplica))
	for _, messages := range [][][]byte{
		{
			raftMessage(3, followedGroup, 2, 1, 1, 2, nil, raftEntry(0, 2, nil), raftEntry(8, 2, []byte("data")), raftEntry(1, 2, removal)),
			raftMessage(8, followedGroup, 2, 0, 0, 4, make([]byte, 8)),
			raftMessage(14, followedGroup, 2, 0, 0, 0, nil),
		},
		{raftMessage(17, followedGroup, 2, 1, 1, 0, nil), raftMessage(5, followedGroup, 2, 1, 1, 0, nil), raftMessage(64, followedGroup, 2, 0, 0, 0, nil)},
		{
			raftMessage(4, ledGroup, 2, 0, 3, 3, nil),
			raftMessage(15, ledGroup, 0, 0, 0, 0, nil, raftEntry(0, 0, ticket)),
			raftMessage(9, ledGroup, 2, 0, 0, 3, make([]byte, 8)),
			raftMessage(65, ledGroup, 2, 0, 0, 0, nil, raftEntry(9, 0, ticket)),
		},
		{raftMessage(7, joinedGroup, 2, 2, 9, 0, members), raftMessage(3, joinedGroup, 2, 2, 9, 9, nil)},
	} {
		frame := slices.Concat(messages...)
		if err := checkRaftFrame(f, frame, ask); err != nil {
			f.Fatalf("the documented frame %x is refused: %v", frame, err)
		}
		f.Add(frame, ask)
	}
	f.Fuzz(func(t *testing.T, frame, stream []byte) { _ = checkRaftFrame(t, frame, stream) })
}

func checkRaftFrame(t testing.TB, frame, stream []byte) (refusal error) {
	opts := consensus.Options{Node: 1, Dir: simdisk.New(simdisk.Options{}).Dir(""), Transport: idleReplica{}}
	start := func() (*consensus.Host, *consensus.Group) {
		h, err := consensus.Open(opts)
		if err != nil || h.Damaged() {
			t.Fatalf("the log does not open soundly: %v", err)
		}
		h.Start(consensus.GroupOptions{ID: followedGroup, Self: ownReplica, Founders: []consensus.ReplicaID{peerReplica, ownReplica}, Machine: idleReplica{}})
		h.Start(consensus.GroupOptions{ID: joinedGroup, Self: ownReplica, Machine: idleReplica{}})
		return h, h.Start(consensus.GroupOptions{ID: ledGroup, Self: ownReplica, Founders: []consensus.ReplicaID{ownReplica}, Machine: idleReplica{}})
	}
	h, led := start()
	led.Want(consensus.Members{Voters: []consensus.ReplicaID{ownReplica, peerReplica}})
	for len(led.Status().Members.Learners) == 0 {
		_ = led.Submit(context.Background(), nil)
	}
	refusal = h.Receive(2, slices.Clone(frame))
	h.ServeStream(2, cannedStream{bytes.NewReader(stream)})
	err := h.Close()
	h, _ = start()
	if err = errors.Join(err, h.Close()); err != nil {
		t.Fatal(err)
	}
	return refusal
}
