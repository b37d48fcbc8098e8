// Package check finds lost, repeated and reordered messages. It does no I/O and
// takes no locks.
//
// A stream is a run of messages that a broker must keep in order: those of one
// publisher to one queue at one priority. Each is numbered from zero, with no gaps.
package check

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	// StampSize is the size of a Stamp, and so of the smallest body.
	StampSize = 16

	seqBits = 40
)

// ErrMisdirected marks a message that reached a consumer which should not have had it.
var ErrMisdirected = errors.New("foreign message")

// Stamp opens every body.
type Stamp struct {
	Stream uint32
	Seq    uint64
	Time   int64 // when the message is due, in nanoseconds on the generator's clock
}

// Put writes the stamp over the start of body.
func (s Stamp) Put(body []byte) {
	binary.LittleEndian.PutUint64(body[8:], uint64(s.Time))
	binary.LittleEndian.PutUint64(body, uint64(s.Stream)<<seqBits|s.Seq)
}

// ReadStamp reads the stamp that opens body.
func ReadStamp(body []byte) Stamp {
	id := binary.LittleEndian.Uint64(body)
	return Stamp{
		Stream: uint32(id >> seqBits),
		Seq:    id & (1<<seqBits - 1),
		Time:   int64(binary.LittleEndian.Uint64(body[8:])),
	}
}

// Ledger records what one queue has delivered, to all its consumers together.
type Ledger struct {
	first  uint32
	seen   []Set
	owners []*Reader // for each stream, if it must keep to one consumer
}

// NewLedger returns the ledger of a queue that is sent n streams from first on.
func NewLedger(first uint32, n int) *Ledger { return &Ledger{first: first, seen: make([]Set, n)} }

// KeepStreamsTogether requires that all of a stream goes to one consumer.
func (l *Ledger) KeepStreamsTogether() { l.owners = make([]*Reader, len(l.seen)) }

// Reader is one consumer's view of a Ledger.
type Reader struct {
	ledger *Ledger
	after  []uint64 // for each stream, one past the last number seen; nil if any order will do
}

// Reader adds a consumer. If ordered, it must see each stream in rising order.
func (l *Ledger) Reader(ordered bool) *Reader {
	r := &Reader{ledger: l}
	if ordered {
		r.after = make([]uint64, len(l.seen))
	}
	return r
}

// Record notes a delivery, and fails if it is foreign, repeated or out of order.
func (r *Reader) Record(stream uint32, seq uint64) error {
	i := uint64(stream) - uint64(r.ledger.first)
	if i >= uint64(len(r.ledger.seen)) {
		return fmt.Errorf("%w: stream %d was not sent to this queue", ErrMisdirected, stream)
	}
	if owners := r.ledger.owners; owners != nil && owners[i] != r {
		if owners[i] != nil {
			return fmt.Errorf("%w: stream %d belongs to another consumer", ErrMisdirected, stream)
		}
		owners[i] = r
	}
	if err := r.ledger.seen[i].Add(seq); err != nil {
		return fmt.Errorf("message %d of stream %d: %w", seq, stream, err)
	}
	if r.after == nil {
		return nil
	}
	if seq < r.after[i] {
		return fmt.Errorf("out of order: message %d of stream %d came after %d", seq, stream, r.after[i]-1)
	}
	r.after[i] = seq + 1
	return nil
}

// Verify fails unless each stream delivered exactly its first sent(stream) messages.
func (l *Ledger) Verify(sent func(stream uint32) uint64) error {
	for i := range l.seen {
		stream, seen := l.first+uint32(i), &l.seen[i]
		want := sent(stream)
		if seen.Floor() < want {
			return fmt.Errorf("lost messages: stream %d delivered %d of %d, and the first missing is number %d",
				stream, seen.Len(), want, seen.Floor())
		}
		if seen.Len() > want {
			return fmt.Errorf("extra messages: stream %d delivered %d, but %d were sent", stream, seen.Len(), want)
		}
	}
	return nil
}
