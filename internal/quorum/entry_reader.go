package quorum

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/wire"
)

// entryReader reads the numbers of an entry. After a failure it gives zeros.
type entryReader struct {
	rest   []byte
	failed bool
}

func (f *entryReader) more() bool { return len(f.rest) > 0 }

func (f *entryReader) fail() { f.rest, f.failed = nil, true }

func (f *entryReader) number() uint64 {
	n, size := protowire.ConsumeVarint(f.rest) // which is unrolled, and so quicker than binary.Uvarint
	if size < 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

// upTo is number, which fails beyond a limit.
func (f *entryReader) upTo(limit uint64) uint64 {
	if n := f.number(); n <= limit {
		return n
	}
	f.fail()
	return 0
}

func (f *entryReader) time() int64 { return int64(f.upTo(math.MaxInt64)) }

func (f *entryReader) seq() index.Seq {
	seq := index.Seq(f.number())
	if !seq.Lane().Durable() {
		f.fail()
	}
	return seq
}

// bytes borrows a field that lies behind its length.
func (f *entryReader) bytes() []byte {
	size := f.number()
	if size > uint64(len(f.rest)) {
		f.fail()
		return nil
	}
	field := f.rest[:size]
	f.rest = f.rest[size:]
	return field
}

func (f *entryReader) ticket() queue.Ticket {
	from := queue.Origin{Node: uint32(f.upTo(math.MaxUint32)), Run: f.number()}
	return queue.Ticket{From: from, Serial: f.number(), Floor: f.number()}
}

func (f *entryReader) note() *note {
	n := new(note)
	if wire.Decode(f.bytes(), n.Fields) != nil {
		f.fail()
	}
	return n
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}
