package index

import (
	"math/bits"
	"sync"
)

// Lane is a first-in, first-out run of a queue's messages: those of one priority in one log.
type Lane uint16

// LaneOf returns the lane for a priority in the durable log or the other.
func LaneOf(priority uint8, durable bool) Lane {
	if durable {
		return Lane(priority)<<1 | 1
	}
	return Lane(priority) << 1
}

// Durable reports whether the lane's messages are in the durable log.
func (l Lane) Durable() bool { return l&1 != 0 }

// First returns the Seq of the lane's first message.
func (l Lane) First() Seq { return l.Seq(1) }

// Seq returns that of the lane's message with a number.
func (l Lane) Seq(number uint64) Seq { return Seq(l)<<laneShift + Seq(number) }

// Priority returns that of the lane's messages.
func (l Lane) Priority() uint8 { return uint8(l >> 1) }

// Seq names a message within its queue: its lane, then its number in that lane.
// It is never zero and never reused.
type Seq uint64

const laneShift = 55

// Lane returns the lane that the message is in.
func (s Seq) Lane() Lane { return Lane(s >> laneShift) }

// Number returns the message's number in its lane, counting from 1.
func (s Seq) Number() uint64 { return uint64(s) & (1<<laneShift - 1) }

// Entry is what a queue knows of a message.
type Entry struct {
	Offset   uint32 // in its chunk's segment; zero if damage has lost it
	Size     uint32
	Deadline int64 // in milliseconds; zero for none
	// After orders a transient message among the durable ones of its priority:
	// it follows those below this Seq. Append sets it.
	After Seq
}

// Item is a message that has been taken from a queue.
type Item struct {
	Seq             Seq
	Segment, Offset uint32
	Size            uint32
	Returns         uint16 // how often it has come back unacknowledged
	Redelivered     bool
	Fresh           bool // it was appended within the last second
}

// ChunkSize is the most messages in one Span.
const ChunkSize = 512

const (
	// chunkBytes bounds what one prefetch reads.
	chunkBytes = 2 << 20
	freshFor   = 1000
)

type bitmap [ChunkSize / 64]uint64

func (b *bitmap) has(slot int) bool { return b[slot>>6]&(1<<(slot&63)) != 0 }
func (b *bitmap) set(slot int)      { b[slot>>6] |= 1 << (slot & 63) }
func (b *bitmap) clear(slot int)    { b[slot>>6] &^= 1 << (slot & 63) }

// next returns the first set slot at or after from, or ChunkSize.
func (b *bitmap) next(from int) int {
	for from < ChunkSize {
		if word := b[from>>6] >> (from & 63); word != 0 {
			return from + bits.TrailingZeros64(word)
		}
		from = from&^63 + 64
	}
	return ChunkSize
}

// Span describes a chunk: consecutive messages of one lane in one segment.
type Span struct {
	First   Seq
	Count   int
	Segment uint32
	// Link is where the log has the chunk's last Run, from which Storage can find the others.
	Link uint32
	live bitmap
}

// Live reports whether the span's i-th message was unsettled when the Span was made.
func (s *Span) Live(i int) bool { return s.live.has(i) }

// chunk is all that a queue must remember of up to ChunkSize messages. The
// entries are only a cache of the log, which keeps memory small under a backlog.
type chunk struct {
	Span
	ready                 bitmap
	liveCount, readyCount int
	liveBytes, readyBytes int64
	appendedBytes         int64
	firstReady            int // no slot below it is ready
	lastAfter             Seq // the After of its last entry

	entries []Entry // of the slots from base on
	base    int
	logged  int // the slots below it are in the log
	returns []uint16
	waiting *bitmap // nil until a message has had to wait

	createdAt        int64
	soonest, nextDue int64 // of all its deadlines, and of those that may still be ready
	duePlace         int   // one more than its place in the deadline heap

	closed, loading, touched, marked, afterGap bool
}

func (c *chunk) resident() bool { return c.base == 0 }
func (c *chunk) end() Seq       { return c.First + Seq(c.Count) }

// describe fills item in place, because copying it would stall the CPU on the stores just made.
func (c *chunk) describe(item *Item, slot int, entry *Entry, suspect Seq, now int64) {
	seq, returns := c.First+Seq(slot), uint16(0)
	if c.returns != nil {
		returns = c.returns[slot]
	}
	item.Seq, item.Segment, item.Offset, item.Size = seq, c.Segment, entry.Offset, entry.Size
	item.Returns = returns
	item.Redelivered = returns > 0 || seq < suspect
	item.Fresh = c.fresh(now)
}

// fresh allows for a time just before the chunk's own, as of which a replicated queue dispatches.
func (c *chunk) fresh(now int64) bool {
	age := now - c.createdAt
	return -freshFor <= age && age < freshFor
}

func (c *chunk) item(slot int, entry *Entry, suspect Seq, now int64) (item Item) {
	c.describe(&item, slot, entry, suspect, now)
	return item
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}
