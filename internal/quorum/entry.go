package quorum

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/leveretmq/leveret/frame"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/queue"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/wire"
)

// An entry of a queue's Raft log is a version and then records. docs/raft-log-format.md has the layout.
// Version 1 had only the first three kinds.
const entryVersion = 2

const (
	recordEnqueue = iota + 1
	recordSettle
	recordReturn
	recordMark
	recordShare
	recordNote
	recordAuthor
)

// maxEnqueueHead is what the numbers of an enqueue record take at most.
const maxEnqueueHead = 2 + 3*binary.MaxVarintLen64

var errBadEntry = errors.New("an entry of a queue's log is malformed, or of a newer format")

// entry is one being written.
type entry struct {
	data []byte
	// The run of settled messages that is still growing.
	first index.Seq
	count uint64
	// letters go into one note at the end.
	letters []queue.Letter
	// author converts times. If timed says that the entry has any, it is recorded at the end.
	author author
	timed  bool
}

func (e *entry) empty() bool { return len(e.data)+len(e.letters) == 0 && e.count == 0 }

// wall converts one of the author's times, of which zero is none.
func (e *entry) wall(at int64) int64 {
	e.timed = e.timed || at != 0
	return shifted(at, -e.author.skew)
}

func (e *entry) letter(l queue.Letter) { e.letters = append(e.letters, l) }

func (e *entry) add(numbers ...uint64) {
	if len(e.data) == 0 {
		e.data = append(e.data, entryVersion)
	}
	e.data = appendNumbers(e.data, numbers...)
}

// enqueue takes a message as message.Message.AppendTo wrote it.
func (e *entry) enqueue(seq index.Seq, deadline, until int64, grouped bool, message []byte) {
	var flags uint64
	if grouped {
		flags = 1
	}
	e.add(recordEnqueue, uint64(seq), uint64(deadline), uint64(until), flags)
	e.data = append(e.data, message...)
}

// placeholder enqueues an empty message, to move the end of its lane. It must be settled next.
func (e *entry) placeholder(seq index.Seq) {
	empty := message.Message{Properties: new(frame.Properties).Append(nil)}
	e.enqueue(seq, 0, 0, false, empty.AppendTo(nil))
}

func (e *entry) settle(first index.Seq, count uint64) {
	if first != e.first+index.Seq(e.count) {
		e.endRun()
		e.first = first
	}
	e.count += count
}

func (e *entry) returned(seq index.Seq, size uint32, returns uint16, until int64) {
	e.add(recordReturn, uint64(seq), uint64(size), uint64(returns), uint64(until))
}

// mark has the messages of a lane that are below end count as perhaps delivered.
func (e *entry) mark(end index.Seq) { e.add(recordMark, uint64(end)) }

// share is short for the note of a share that says nothing but its ticket.
func (e *entry) share(t queue.Ticket) {
	e.add(recordShare, uint64(t.From.Node), t.From.Run, t.Serial, t.Floor)
}

func (e *entry) note(n *note) {
	encoded := wire.Encode(nil, n)
	e.add(recordNote, uint64(len(encoded)))
	e.data = append(e.data, encoded...)
}

func (e *entry) endRun() {
	if e.count > 0 {
		e.add(recordSettle, uint64(e.first), e.count)
	}
	e.first, e.count = 0, 0
}

func (e *entry) end() []byte {
	if len(e.letters) > 0 {
		e.note(&note{letters: e.letters})
		e.letters = nil
	}
	if e.timed {
		e.add(recordAuthor, uint64(e.author.node), uint64(e.author.run), protowire.EncodeZigZag(e.author.skew))
		e.timed = false
	}
	e.endRun()
	return e.data
}

// record is a part of an entry that has been read.
type record struct {
	kind            uint8
	grouped         bool
	returns         uint16
	seq             index.Seq
	count           uint64 // of a return, the message's size
	deadline, until int64
	message         message.Message
	ref             store.Ref
	note            *note
	author          author
	ticket          queue.Ticket
}

// parseEntry appends an entry's records, but of its enqueues only those whose messages are wanted.
func parseEntry(records []record, data []byte, wanted func(index.Seq) bool) ([]record, error) {
	f := entryReader{rest: data}
	if f.upTo(entryVersion) == 0 {
		return records, errBadEntry
	}
	for f.more() {
		if kind := uint8(f.upTo(recordAuthor)); kind == recordEnqueue {
			records = f.enqueue(records, wanted)
		} else {
			records = append(records, f.record(kind))
		}
	}
	if f.failed {
		return records, errBadEntry
	}
	return records, nil
}

func (f *entryReader) enqueue(records []record, wanted func(index.Seq) bool) []record {
	seq := f.seq()
	deadline := f.time()
	until := f.time()
	grouped := f.upTo(1) != 0
	encoded := f.bytes()
	if f.failed || !wanted(seq) {
		return records
	}
	records = append(records, record{})
	rec := &records[len(records)-1]
	rec.kind, rec.seq, rec.deadline, rec.until, rec.grouped = recordEnqueue, seq, deadline, until, grouped
	if !rec.message.Decode(encoded) {
		f.fail()
	}
	return records
}

// record reads one of any kind but an enqueue.
func (f *entryReader) record(kind uint8) record {
	rec := record{kind: kind}
	switch kind {
	case recordShare:
		rec.ticket = f.ticket()
	case recordAuthor:
		rec.author = author{uint32(f.upTo(math.MaxUint32)), uint32(f.upTo(math.MaxUint32)), protowire.DecodeZigZag(f.number())}
	case recordNote:
		rec.note = f.note()
	case recordMark:
		rec.seq = f.seq()
	case recordSettle:
		rec.seq, rec.count = f.seq(), f.number()
	case recordReturn:
		rec.seq, rec.count, rec.returns, rec.until = f.seq(), f.upTo(math.MaxUint32), uint16(f.upTo(math.MaxUint16)), f.time()
	default:
		f.fail()
	}
	return rec
}
