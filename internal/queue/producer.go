package queue

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Number places a message in the sequence of a producer that may send it again, through any node. The zero value is none.
//
// A client's numbers rise, so each vouches for those before it. The broker's own copies, such as dead letters, come in any order.
type Number struct {
	Producer uint64
	Value    int64
	// Unsent is the highest number of a client's that is known to have failed on its way, or zero.
	Unsent int64
	// Floor is zero for a client. For a copy it says that no queue is owed a lower number any more.
	Floor int64
}

// IsCopy reports whether the producer is a broker.
func (n Number) IsCopy() bool { return n.Floor != 0 }

// ProducerID derives a Number's Producer from the numbers that name it.
func ProducerID(parts ...uint64) uint64 {
	b := make([]byte, 0, 32)
	for _, part := range parts {
		b = binary.LittleEndian.AppendUint64(b, part)
	}
	return xxhash.Sum64(b)
}

// These bound the Others of a client, and those of the broker's own copies. Beyond them a resend can be stored twice.
const (
	maxClientRanges = 16
	maxCopyRanges   = 2 * RoundSize
)

// Progress is how far a queue has got with one producer's sequence.
type Progress struct {
	// The numbers above Refused and up to Stored need not be stored again, and neither do the Others.
	Stored, Refused int64
	Others          Ranges
}

// Has reports whether a message is known to have been stored. A second copy is better than taking a refused message for stored.
func (p Progress) Has(value int64) bool {
	return value > p.Refused && value <= p.Stored || p.Others.has(value)
}

// Clone returns a Progress to which Add can be applied without changing this one.
func (p Progress) Clone() Progress {
	p.Others = slices.Clone(p.Others)
	return p
}

// Add notes that a message has been stored or refused.
func (p *Progress) Add(n Number, refused bool) {
	if n.IsCopy() {
		p.addCopy(n, refused)
		return
	}
	p.doubt(n.Unsent)
	if refused {
		p.doubt(n.Value)
	} else if n.Value <= p.Refused {
		p.Others.add(n.Value, n.Value)
	} else {
		p.Stored = max(p.Stored, n.Value)
	}
	p.Others = p.Others.Highest(maxClientRanges)
}

// doubt keeps later numbers from vouching for one that may not have been stored, and for any before it.
func (p *Progress) doubt(value int64) {
	if value <= p.Refused {
		return
	}
	if p.Stored <= value {
		p.Others.add(p.Refused+1, p.Stored)
	}
	p.Refused = value
}

func (p *Progress) addCopy(n Number, refused bool) {
	p.Stored = max(p.Stored, n.Floor-1)
	if !refused {
		p.Others.add(n.Value, n.Value)
	}
	p.Others = p.Others[p.Others.search(p.Stored+1):].Highest(maxCopyRanges)
}

// SetNumber gives a number to a message.
func (b *Batch) SetNumber(i int32, n Number) {
	if missing := int(i) + 1 - len(b.numbers); missing > 0 {
		b.numbers = append(b.numbers, make([]Number, missing)...)
	}
	b.numbers[i] = n
}

// SetNumbers gives a number to the messages that have none, from a place in Staged on. The zero Number is ignored.
func (b *Batch) SetNumbers(first int, n Number) {
	for i := int32(first); int(i) < len(b.Staged) && n.Value != 0; i++ {
		if b.Number(i).Value == 0 {
			b.SetNumber(i, n)
		}
	}
}

// Numbered reports whether any message has a number.
func (b *Batch) Numbered() bool { return len(b.numbers) > 0 }

// Number returns that of a message.
func (b *Batch) Number(i int32) Number {
	if int(i) >= len(b.numbers) {
		return Number{}
	}
	return b.numbers[i]
}
