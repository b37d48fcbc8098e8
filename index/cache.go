package index

import "slices"

// lookahead is how many chunks from the head Wanted asks for, so that loading overlaps delivery.
const lookahead = 3

// Wanted returns a cold chunk that Take needs now or soon. The caller loads its
// entries, without holding up the queue, and must then call Install.
func (q *Queue) Wanted() (span Span, ok bool) {
	if q.cold == 0 || q.ready.Count == 0 {
		return Span{}, false
	}
	ln, _, _ := q.head()
	for _, c := range ln.chunks[ln.cursor:min(ln.cursor+lookahead, len(ln.chunks))] {
		if !c.resident() && !c.loading && c.readyCount > 0 && c.logged == c.Count {
			c.loading, c.closed = true, true
			return c.Span, true
		}
	}
	return Span{}, false
}

// Install ends the load of a span that Wanted gave. The queue keeps entries, which are nil if the load failed.
func (q *Queue) Install(span *Span, entries []Entry) {
	_, ln := q.lane(span.First.Lane())
	if i := ln.search(span.First); i < len(ln.chunks) && ln.chunks[i].First == span.First {
		c := ln.chunks[i]
		c.loading = false
		if entries != nil && !c.resident() {
			q.install(c, entries)
		}
	}
}

// LoadHead loads at once what made Take report Cold.
func (q *Queue) LoadHead() error {
	if q.ready.Count == 0 {
		return nil
	}
	_, c, _ := q.head()
	return q.load(c)
}

func (q *Queue) load(c *chunk) error {
	if c.resident() {
		return nil
	}
	var spare []Entry
	entries, err := q.peek(c, &spare)
	if err == nil {
		q.install(c, entries)
	}
	return err
}

// peek returns a chunk's entries, which it loads into spare if they are not resident.
func (q *Queue) peek(c *chunk, spare *[]Entry) ([]Entry, error) {
	if c.resident() {
		return c.entries, nil
	}
	entries := slices.Grow((*spare)[:0], c.Count)[:c.Count]
	*spare = entries
	clear(entries)
	copy(entries[c.base:], c.entries)
	span := c.Span
	span.Count = c.logged
	return entries, q.Storage.Load(&span, entries[:c.logged])
}

// install also corrects the byte counts, which recovery and damage can leave wrong.
func (q *Queue) install(c *chunk, entries []Entry) {
	q.cached += len(entries) - len(c.entries)
	q.cold--
	c.entries = entries
	c.base = 0
	c.touched = true
	var live, ready int64
	for slot := c.live.next(0); slot < ChunkSize; slot = c.live.next(slot + 1) {
		live += int64(entries[slot].Size)
		if c.ready.has(slot) {
			ready += int64(entries[slot].Size)
		}
	}
	q.live.Bytes += live - c.liveBytes
	q.ready.Bytes += ready - c.readyBytes
	c.liveBytes, c.readyBytes = live, ready
}

func (q *Queue) evict(c *chunk) {
	if c.resident() {
		q.cold++
	}
	q.cached -= len(c.entries)
	c.entries, c.base = nil, c.Count
}

// Evict forgets the entries of every chunk that has not been used since the last call.
func (q *Queue) Evict() {
	if q.cached == 0 {
		return
	}
	for ln := range q.lanes {
		for _, c := range ln.chunks {
			if !c.touched && c.entries != nil {
				q.evict(c)
			}
			c.touched = false
		}
	}
}

// Usage is what a chunk needs of its segment.
type Usage struct {
	*Span
	Totals
	// InUse says that its entries are in memory, because it has lately been written or read.
	InUse bool
	// Due is the first deadline that may fall on it, or zero.
	Due    int64
	Marked bool // see Queue.Mark
}

// Usages yields every chunk. A Span is valid only until the queue next changes.
func (q *Queue) Usages(yield func(Usage) bool) {
	for ln := range q.lanes {
		for _, c := range ln.chunks {
			if !yield(Usage{&c.Span, Totals{c.liveCount, c.liveBytes}, c.resident() || c.loading, c.nextDue, c.marked}) {
				return
			}
		}
	}
}
