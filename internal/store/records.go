package store

import (
	"encoding/binary"

	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

// The kinds of record. Recovery skips a kind that it does not know.
const (
	kindMessage = segment.FirstKind + iota
	kindEnqueue
	kindSettle
	kindReturn
)

const malformed = "a record has a sound checksum and a malformed payload"

var le = binary.LittleEndian

// An enqueue record is a queue id, a run's first Seq and link, a byte that says
// which optional columns follow, and the entries.
const (
	enqueuePrefix = 21
	hasDeadlines  = 1
	hasAfters     = 2
	isMarked      = 4 // no column
	isAfterGap    = 8 // likewise
	maxEntrySize  = 24
)

func appendEnqueue(b []byte, queue uint64, run index.Run) []byte {
	var deadlines int64
	var afters index.Seq
	for i := range run.Entries {
		deadlines |= run.Entries[i].Deadline
		afters |= run.Entries[i].After
	}
	var columns byte
	if deadlines != 0 {
		columns |= hasDeadlines
	}
	if afters != 0 {
		columns |= hasAfters
	}
	if run.Marked {
		columns |= isMarked
	}
	if run.AfterGap {
		columns |= isAfterGap
	}
	b = append(le.AppendUint32(le.AppendUint64(le.AppendUint64(b, queue), uint64(run.First)), run.Link), columns)
	for i := range run.Entries {
		entry := &run.Entries[i]
		b = le.AppendUint64(b, uint64(entry.Size)<<32|uint64(entry.Offset))
		if deadlines != 0 {
			b = le.AppendUint64(b, uint64(entry.Deadline))
		}
		if afters != 0 {
			b = le.AppendUint64(b, uint64(entry.After))
		}
	}
	return b
}

// enqueue is a parsed enqueue record whose entries are still encoded.
type enqueue struct {
	queue   uint64
	first   index.Seq
	link    uint32
	count   int
	columns byte
	entries []byte
}

func parseEnqueue(record segment.Record) (e enqueue, ok bool) {
	b := record.Payload
	if record.Kind != kindEnqueue || len(b) < enqueuePrefix {
		return e, false
	}
	e = enqueue{queue: le.Uint64(b), first: index.Seq(le.Uint64(b[8:])), link: le.Uint32(b[16:]), columns: b[20], entries: b[enqueuePrefix:]}
	width := 8 + 8*int(e.columns&hasDeadlines) + 4*int(e.columns&hasAfters)
	e.count = len(e.entries) / width
	return e, e.count > 0 && e.count <= index.ChunkSize && e.count*width == len(e.entries) &&
		e.first.Lane() == (e.first+index.Seq(e.count)).Lane()
}

// decode fills as many entries as it is given.
func (e *enqueue) decode(entries []index.Entry) {
	b := e.entries
	for i := range entries {
		entry := index.Entry{Offset: le.Uint32(b), Size: le.Uint32(b[4:])}
		b = b[8:]
		if e.columns&hasDeadlines != 0 {
			entry.Deadline, b = int64(le.Uint64(b)), b[8:]
		}
		if e.columns&hasAfters != 0 {
			entry.After, b = index.Seq(le.Uint64(b)), b[8:]
		}
		entries[i] = entry
	}
}

// A settle record is a queue id and runs: a first Seq and a count. A return
// record is a queue id and returns: a Seq, how often it came back, and until when it waits.
const (
	settleRunSize = 12
	returnSize    = 18
)

// appendSettled adds messages to the runs of a settle record, and lengthens the last run if it can.
func appendSettled(b []byte, queue uint64, first index.Seq, count int) []byte {
	if len(b) == 0 {
		b = le.AppendUint64(b, queue)
	} else if last := b[len(b)-settleRunSize:]; le.Uint64(last)+uint64(le.Uint32(last[8:])) == uint64(first) && last[11] < 0x80 {
		le.PutUint32(last[8:], le.Uint32(last[8:])+uint32(count))
		return b
	}
	return le.AppendUint32(le.AppendUint64(b, uint64(first)), uint32(count))
}
