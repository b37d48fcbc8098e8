// Package index keeps the order of a queue's messages: first-in, first-out
// lanes under a priority heap, with deadlines. It does no I/O and reads no clock.
//
// Invariants:
//   - A message is ready, taken, waiting or settled. Only settling forgets it.
//   - A message that is put back returns to its original place.
//   - Memory is a small constant for each chunk of messages, plus a bounded cache of their entries.
package index

import (
	"slices"
	"sort"
)

// Storage holds the messages that a Queue points to.
type Storage interface {
	// Retain and Release bracket the time for which a chunk needs its segment.
	Retain(lane Lane, segment uint32)
	Release(lane Lane, segment uint32)
	// Load fills one zeroed entry for each message of the span, leaving those that are lost.
	Load(span *Span, entries []Entry) error
}

// Totals counts messages and their bytes.
type Totals struct {
	Count int
	Bytes int64
}

func (t *Totals) add(count int, bytes int64) { t.Count += count; t.Bytes += bytes }

// Queue is the index of one queue. It is not safe for concurrent use.
type Queue struct {
	Storage Storage
	// Woken, if set, is called for each message that has ended its wait. It must not take or settle any.
	Woken func(Seq)

	levels []*level // by priority
	heap   []uint8  // priorities that may have a ready message, highest first
	recent *chunk   // the last that was looked up
	newest struct { // where the last message was appended, unless that chunk is gone
		lane  *lane
		chunk *chunk
	}

	live, ready Totals
	cached      int // entries in memory
	cold        int // chunks that are not resident
	unlogged    []*chunk
	due         dueHeap
	waiting     waits
	marked      int // chunks
	cursors     []*Cursor
}

type level struct {
	lanes  [2]lane // transient, durable
	inHeap bool
}

type lane struct {
	chunks           []*chunk
	cursor           int // no chunk before it has a ready message
	next             Seq
	ready            int
	redeliveredBelow Seq  // messages below it may have been delivered before a crash
	skipped          bool // SkipTo has moved next since the last chunk began
}

// Ready counts the messages that wait for a consumer, or for their retry time.
func (q *Queue) Ready() Totals {
	return Totals{q.ready.Count + q.waiting.total.Count, q.ready.Bytes + q.waiting.total.Bytes}
}

// Live counts the messages that are not settled.
func (q *Queue) Live() Totals { return q.live }

// HasReady reports whether Take has a message to give.
func (q *Queue) HasReady() bool { return q.ready.Count > 0 }

func (q *Queue) lane(id Lane) (*level, *lane) {
	priority := id.Priority()
	if int(priority) >= len(q.levels) || q.levels[priority] == nil {
		q.addLevel(priority)
	}
	lv := q.levels[priority]
	return lv, &lv.lanes[id&1]
}

func (q *Queue) addLevel(priority uint8) {
	if missing := int(priority) + 1 - len(q.levels); missing > 0 {
		q.levels = append(q.levels, make([]*level, missing)...)
	}
	lv := new(level)
	lv.lanes[0].next = LaneOf(priority, false).First()
	lv.lanes[1].next = LaneOf(priority, true).First()
	q.levels[priority] = lv
}

// Append adds a ready message that lies in a segment. Log must follow before anything is settled.
func (q *Queue) Append(id Lane, segment uint32, entry Entry, now int64) Seq {
	lv, ln := q.lane(id)
	if durable := &lv.lanes[1]; ln != durable && durable.next != (id|1).First() {
		entry.After = durable.next
	}
	c := ln.last()
	if c == nil || c.closed || c.Segment != segment || c.Count == ChunkSize || c.appendedBytes > chunkBytes {
		c = q.newChunk(ln, segment, now)
	}
	if c.logged == c.Count {
		q.unlogged = append(q.unlogged, c)
		c.touched = true
	}
	c.entries = append(c.entries, Entry{})
	stored := &c.entries[len(c.entries)-1]
	stored.Offset, stored.Size, stored.Deadline, stored.After = entry.Offset, entry.Size, entry.Deadline, entry.After
	c.lastAfter = entry.After
	q.cached++
	q.extend(lv, ln, c, stored)
	q.newest.lane, q.newest.chunk = ln, c
	return ln.next - 1
}

func (ln *lane) last() *chunk {
	if len(ln.chunks) == 0 {
		return nil
	}
	return ln.chunks[len(ln.chunks)-1]
}

func (q *Queue) newChunk(ln *lane, segment uint32, now int64) *chunk {
	c := chunks.Get().(*chunk)
	c.First = ln.next
	c.Segment = segment
	c.createdAt = now
	c.afterGap = ln.skipped
	ln.skipped = false
	if last := ln.last(); last != nil && len(last.entries) == 0 && last.entries != nil {
		c.entries, last.entries = last.entries, nil // the buffer that Log left to a cold chunk
	}
	ln.chunks = append(ln.chunks, c)
	q.Storage.Retain(c.First.Lane(), segment)
	return c
}

// extend gives the lane's last chunk one more ready message.
func (q *Queue) extend(lv *level, ln *lane, c *chunk, entry *Entry) {
	slot, size := c.Count, int64(entry.Size)
	c.Count++
	ln.next++
	c.appendedBytes += size
	c.live.set(slot)
	c.liveCount++
	c.liveBytes += size
	q.live.add(1, size)
	q.makeReady(lv, ln, c, slot, size)
	ln.cursor = min(ln.cursor, len(ln.chunks)-1)
	if entry.Deadline != 0 {
		if c.soonest == 0 || entry.Deadline < c.soonest {
			c.soonest = entry.Deadline
		}
		q.due.lower(c, entry.Deadline)
	}
}

func (q *Queue) makeReady(lv *level, ln *lane, c *chunk, slot int, size int64) {
	c.ready.set(slot)
	c.readyCount++
	c.readyBytes += size
	ln.ready++
	q.ready.add(1, size)
	if !lv.inHeap {
		lv.inHeap = true
		q.pushLevel(c.First.Lane().Priority())
	}
}

func (q *Queue) makeTaken(ln *lane, c *chunk, slot int, size int64) {
	c.ready.clear(slot)
	c.readyCount--
	if c.readyCount == 0 {
		size = c.readyBytes // they differ only if damage has lost a size
	}
	c.readyBytes -= size
	ln.ready--
	q.ready.add(-1, -size)
}

// Run is consecutive entries of one chunk, as the log records them.
type Run struct {
	First   Seq
	Link    uint32 // of the chunk's Run before this one; zero if this starts the chunk
	Entries []Entry
	Marked  bool // see Queue.Mark
	// AfterGap says that the Seqs just before its chunk were skipped, not lost.
	AfterGap bool
}

// maxCached is how many entries a queue keeps of what it has just been given.
// A backlog beyond that will not be wanted soon.
const maxCached = 64 << 10

// Log gives write all that was appended since the last call. write stores the
// run in the segment of its messages, and returns where.
func (q *Queue) Log(write func(Run) (link uint32)) {
	for _, c := range q.unlogged {
		c.Link = write(Run{First: c.First + Seq(c.logged), Link: c.Link, Entries: c.entries[c.logged-c.base:], Marked: c.marked, AfterGap: c.afterGap})
		c.logged = c.Count
		if q.cached > maxCached || !c.resident() {
			buffer := c.entries[:0]
			q.evict(c)
			if c == q.lastChunk(c.First.Lane()) {
				c.entries = buffer
			}
		}
	}
	clear(q.unlogged)
	q.unlogged = q.unlogged[:0]
}

func (q *Queue) lastChunk(id Lane) *chunk {
	_, ln := q.lane(id)
	return ln.last()
}

// find returns the place of an unsettled message.
func (q *Queue) find(seq Seq) (c *chunk, slot int, ok bool) {
	c = q.recent
	if c == nil || seq-c.First >= Seq(c.Count) {
		_, ln := q.lane(seq.Lane())
		i := ln.search(seq)
		if i == len(ln.chunks) || seq < ln.chunks[i].First {
			return nil, 0, false
		}
		c = ln.chunks[i]
		q.recent = c
	}
	slot = int(seq - c.First)
	return c, slot, c.live.has(slot)
}

// search returns the place of the first chunk that ends after seq.
func (ln *lane) search(seq Seq) int {
	if len(ln.chunks) > 0 && ln.chunks[0].end() > seq {
		return 0
	}
	return ln.bisect(seq)
}

func (ln *lane) bisect(seq Seq) int {
	return sort.Search(len(ln.chunks), func(i int) bool { return ln.chunks[i].end() > seq })
}

// Settle forgets a message, be it taken, ready or waiting.
func (q *Queue) Settle(seq Seq, size uint32) {
	c, slot, ok := q.find(seq)
	if !ok {
		return
	}
	if c.ready.has(slot) {
		_, ln := q.lane(seq.Lane())
		q.makeTaken(ln, c, slot, int64(size))
	}
	q.settle(c, slot, int64(size))
}

func (q *Queue) settle(c *chunk, slot int, size int64) {
	if c.waits(slot) {
		q.forgetWait(c, slot)
	}
	c.live.clear(slot)
	c.liveCount--
	c.liveBytes -= size
	q.live.add(-1, -size)
	if c.liveCount > 0 {
		return
	}
	_, ln := q.lane(c.First.Lane())
	i := ln.search(c.First)
	if i == 0 && len(ln.chunks) > 64 {
		ln.chunks[0] = nil
		ln.chunks = ln.chunks[1:]
	} else {
		ln.chunks = slices.Delete(ln.chunks, i, i+1)
	}
	if ln.cursor > i {
		ln.cursor--
	}
	q.free(c)
}

func (q *Queue) free(c *chunk) {
	q.live.Bytes -= c.liveBytes
	q.cached -= len(c.entries)
	if !c.resident() {
		q.cold--
	}
	if c.marked {
		q.marked--
	}
	for _, k := range q.cursors {
		k.forget(c)
	}
	q.due.remove(c)
	q.recent, q.newest.chunk = nil, nil
	q.Storage.Release(c.First.Lane(), c.Segment)
	*c = chunk{entries: c.entries[:0]}
	chunks.Put(c)
}

// Requeue puts a taken message back in its original place.
func (q *Queue) Requeue(seq Seq, size uint32) {
	c, slot, ok := q.find(seq)
	if !ok || c.ready.has(slot) {
		return
	}
	lv, ln := q.lane(seq.Lane())
	q.makeReady(lv, ln, c, slot, int64(size))
	c.firstReady = min(c.firstReady, slot)
	ln.cursor = min(ln.cursor, ln.search(seq))
	for _, k := range q.cursors {
		k.reveal(c, slot)
	}
	if c.soonest != 0 {
		q.due.lower(c, c.soonest)
	}
}

// CountReturn notes that a taken message has come back, and returns how often it has.
func (q *Queue) CountReturn(seq Seq) uint16 {
	c, slot, ok := q.find(seq)
	if !ok {
		return 0
	}
	if c.returns == nil {
		c.returns = make([]uint16, ChunkSize)
	}
	c.returns[slot] = max(c.returns[slot], c.returns[slot]+1) // it saturates
	return c.returns[slot]
}

// Purge settles every message that is not taken, and tells settled of each run of them.
func (q *Queue) Purge(settled func(first Seq, count int)) {
	q.Wake(never)
	for ln := range q.lanes {
		ln.chunks = slices.DeleteFunc(ln.chunks, func(c *chunk) bool {
			q.purgeChunk(c, settled)
			if c.liveCount > 0 {
				return false
			}
			q.free(c)
			return true
		})
		ln.ready, ln.cursor = 0, 0
	}
	q.ready = Totals{}
}

func (q *Queue) purgeChunk(c *chunk, settled func(first Seq, count int)) {
	var rest bitmap
	for i, word := range c.ready {
		rest[i] = ^word
		c.live[i] &^= word
	}
	for from := c.ready.next(0); from < ChunkSize; {
		to := rest.next(from)
		settled(c.First+Seq(from), to-from)
		from = c.ready.next(to)
	}
	c.liveCount -= c.readyCount
	c.liveBytes -= c.readyBytes
	q.live.add(-c.readyCount, -c.readyBytes)
	c.ready, c.readyCount, c.readyBytes = bitmap{}, 0, 0
}

// lanes yields the lanes, highest priority first.
func (q *Queue) lanes(yield func(*lane) bool) {
	for _, lv := range slices.Backward(q.levels) {
		if lv != nil && (!yield(&lv.lanes[1]) || !yield(&lv.lanes[0])) {
			return
		}
	}
}
