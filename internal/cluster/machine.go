package cluster

import (
	"encoding/binary"
	"io"

	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/consensus"
)

// machine is the catalog as the state of a Raft group.
type machine struct{ *membership }

func (m machine) Apply(index uint64, data []byte, _ bool) (result, failure error) {
	m.cluster.applying.Lock()
	defer m.cluster.applying.Unlock()
	commands, result := m.catalog.Decide(index, data)
	return result, m.apply(commands)
}

func (m machine) Restore(r io.Reader) error {
	// An image that is cut off between two commands would pass for a whole one, so its size comes first.
	image, err := readSized(r)
	if err != nil {
		return err
	}
	m.cluster.applying.Lock()
	defer m.cluster.applying.Unlock()
	commands, err := m.catalog.Difference(image)
	if err != nil {
		return err
	}
	return m.apply(commands)
}

func (m machine) apply(commands []catalog.Command) error {
	if len(commands) == 0 {
		return nil
	}
	defer m.syncMembers()
	if b := m.cluster.broker.Load(); b != nil {
		return b.Apply(commands)
	}
	return m.catalog.Apply(commands...)
}

func (m machine) Snapshot(_ []byte, w io.Writer) error {
	image := m.catalog.Image()
	_, err := w.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(image))), image...))
	return err
}

func readSized(r io.Reader) ([]byte, error) {
	stream, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	if len(stream) < 8 || binary.BigEndian.Uint64(stream) != uint64(len(stream)-8) {
		return nil, io.ErrUnexpectedEOF
	}
	return stream[8:], nil
}

func (m machine) Lead(leaderTerm uint64) {
	m.leading.Store(leaderTerm != 0)
	m.reconcileNeeded.Notify()
}

func (m machine) Aligned(consensus.Members) { m.reconcileNeeded.Notify() }

func (m machine) Have() []byte { return nil }

func (m machine) Sync() error { return m.catalog.Flush() }
