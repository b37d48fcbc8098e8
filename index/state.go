package index

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// errBadState is the error for bytes that AppendState did not write.
var errBadState = errors.New("index: malformed state")

// Which optional parts follow a chunk's fixed ones.
const (
	hasHoles = 1 << iota
	hasReturns
	isMarked
)

// AppendState appends all that a restart needs of the durable lanes. Taken messages will come back ready.
func (q *Queue) AppendState(b []byte) []byte {
	for ln := range q.lanes {
		if !ln.next.Lane().Durable() {
			continue
		}
		b = appendNumbers(b, uint64(ln.next), uint64(ln.redeliveredBelow), uint64(len(ln.chunks)))
		for _, c := range ln.chunks {
			b = c.appendState(b, ln.next)
		}
	}
	b = appendNumbers(b, 0)
	for _, w := range q.waiting.heap {
		if w.seq.Lane().Durable() && q.waiting.has(w) {
			b = appendNumbers(b, uint64(w.seq), uint64(w.until))
		}
	}
	return b
}

func (c *chunk) appendState(b []byte, next Seq) []byte {
	var flags uint64
	if c.liveCount < c.Count {
		flags |= hasHoles
	}
	if c.returns != nil {
		flags |= hasReturns
	}
	if c.marked {
		flags |= isMarked
	}
	b = appendNumbers(b, uint64(next-c.First), uint64(c.Count), uint64(c.Segment), uint64(c.Link),
		uint64(max(c.liveBytes, 0)), uint64(c.soonest), flags)
	if flags&hasHoles != 0 {
		b = appendNumbers(b, c.live[:(c.Count+63)/64]...)
	}
	if flags&hasReturns != 0 {
		for _, returns := range c.returns[:c.Count] {
			b = appendNumbers(b, uint64(returns))
		}
	}
	return b
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// numbers reads what appendNumbers wrote. After a failure it gives zeros.
type numbers struct {
	rest   []byte
	failed bool
}

func (r *numbers) upTo(limit uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > limit {
		r.rest = nil
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Recovery rebuilds an empty Queue from a state and the log after it. The state
// may already include some of that log, so every step can be repeated.
type Recovery struct {
	Queue *Queue

	unsized []Seq // the chunks whose byte counts have to be taken again
	waits   map[Seq]int64
}

// State applies what AppendState wrote. It must come first.
func (r *Recovery) State(state []byte) error {
	in := numbers{rest: state}
	for next := Seq(in.upTo(math.MaxUint64)); next != 0; next = Seq(in.upTo(math.MaxUint64)) {
		lv, ln := r.Queue.lane(next.Lane())
		if !next.Lane().Durable() || next < ln.next || len(ln.chunks) > 0 {
			return errBadState
		}
		ln.redeliveredBelow = Seq(in.upTo(uint64(next)))
		for range in.upTo(uint64(len(in.rest))) {
			if !r.chunk(&in, lv, ln, next) {
				return errBadState
			}
		}
		ln.next = next
	}
	for len(in.rest) > 0 {
		r.Returned(Seq(in.upTo(math.MaxUint64)), 0, int64(in.upTo(math.MaxUint64)))
	}
	if in.failed {
		return errBadState
	}
	return nil
}

func (r *Recovery) chunk(in *numbers, lv *level, ln *lane, next Seq) bool {
	distance := in.upTo(uint64(next - ln.next))
	span := Span{First: next - Seq(distance), Count: int(in.upTo(min(ChunkSize, distance)))}
	span.Segment, span.Link = uint32(in.upTo(math.MaxUint32)), uint32(in.upTo(math.MaxUint32))
	bytes, soonest := int64(in.upTo(ChunkSize*math.MaxUint32)), int64(in.upTo(math.MaxUint64))
	flags, count := in.upTo(hasHoles|hasReturns|isMarked), 0
	for word := range (span.Count + 63) / 64 {
		span.live[word] = math.MaxUint64 >> max(64*(word+1)-span.Count, 0)
		if flags&hasHoles != 0 {
			span.live[word] &= in.upTo(math.MaxUint64)
		}
		count += bits.OnesCount64(span.live[word])
	}
	var returns []uint16
	if flags&hasReturns != 0 {
		returns = make([]uint16, ChunkSize)
		for slot := range span.Count {
			returns[slot] = uint16(in.upTo(math.MaxUint16))
		}
	}
	if in.failed || count == 0 {
		return false
	}
	q := r.Queue
	ln.next = span.First
	c := q.newChunk(ln, span.Segment, math.MinInt32)
	c.Span = span
	c.ready = span.live
	c.returns = returns
	c.soonest = soonest
	c.logged = span.Count
	c.liveCount = count
	c.readyCount = count
	c.liveBytes = bytes
	c.readyBytes = bytes
	q.evict(c)
	if flags&isMarked != 0 {
		q.mark(c)
	}
	q.live.add(count, bytes)
	q.ready.add(count, bytes)
	ln.ready += count
	ln.next = c.end()
	if !lv.inHeap {
		lv.inHeap = true
		q.pushLevel(next.Lane().Priority())
	}
	if soonest != 0 {
		q.due.lower(c, soonest)
	}
	return true
}

// Appended applies a run that the log has in a segment at link. It returns how
// many messages of the lane just before the run the log has not shown.
func (r *Recovery) Appended(run Run, segment, link uint32) (skipped uint64) {
	q := r.Queue
	lv, ln := q.lane(run.First.Lane())
	if run.First < ln.next || len(run.Entries) == 0 || len(run.Entries) > ChunkSize {
		return 0
	}
	skipped = uint64(run.First - ln.next)
	ln.next = run.First
	c := ln.last()
	if c == nil || c.Segment != segment || c.Link != run.Link || c.end() != run.First || c.Count+len(run.Entries) > ChunkSize {
		c = q.newChunk(ln, segment, math.MinInt32)
	}
	if run.Marked {
		q.mark(c)
	}
	cold := !c.resident()
	for i := range run.Entries {
		q.extend(lv, ln, c, &run.Entries[i])
	}
	c.Link = link
	c.logged = c.Count
	c.base = c.Count
	c.entries = nil
	if !cold {
		q.cold++
	}
	return skipped
}

// Settled records that a run of messages was settled.
func (r *Recovery) Settled(first Seq, count uint64) {
	_, ln := r.Queue.lane(first.Lane())
	for _, c := range ln.chunks[ln.search(first):] {
		if uint64(max(first, c.First)-first) >= count {
			break
		}
		if n := len(r.unsized); n == 0 || r.unsized[n-1] != c.First {
			r.unsized = append(r.unsized, c.First)
		}
	}
	r.Queue.SettleRange(first, count)
}

// Returned records how often a message has come back, and until when it waits, if it does.
func (r *Recovery) Returned(seq Seq, returns uint16, until int64) {
	c, slot, ok := r.Queue.find(seq)
	if !ok {
		return
	}
	if returns > 0 {
		if c.returns == nil {
			c.returns = make([]uint16, ChunkSize)
		}
		c.returns[slot] = max(c.returns[slot], returns)
	}
	if until != 0 {
		if r.waits == nil {
			r.waits = map[Seq]int64{}
		}
		r.waits[seq] = max(r.waits[seq], until)
	}
}

// Finish ends the recovery. After a crash, every message counts as perhaps delivered.
func (r *Recovery) Finish(crashed bool) error {
	q := r.Queue
	for ln := range q.lanes {
		if crashed && ln.next.Lane().Durable() {
			ln.redeliveredBelow = ln.next
		}
	}
	for _, first := range r.unsized {
		_, ln := q.lane(first.Lane())
		if i := ln.search(first); i < len(ln.chunks) && ln.chunks[i].First == first {
			if err := q.load(ln.chunks[i]); err != nil {
				return err
			}
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(r.waits)) {
		if c, slot, ok := q.find(seq); ok {
			if err := q.load(c); err != nil {
				return err
			}
			_, ln := q.lane(seq.Lane())
			size := c.entries[slot].Size
			q.makeTaken(ln, c, slot, int64(size))
			q.Postpone(seq, size, r.waits[seq])
		}
	}
	return nil
}
