package index

import "slices"

// Cursor is one reader's view of a queue: the messages that it has not passed
// over, in the order of Take. It costs a bit for each message that it has passed.
type Cursor struct {
	from   []Seq           // by lane; it has nothing to see below these
	passed map[Seq]*bitmap // by chunk
	// recent is the last of those to be used, which spares most messages a look-up.
	recent      *bitmap
	recentFirst Seq
	// until, by lane, ends a snapshot. It is nil for a cursor that follows the queue.
	until []Seq
	cold  Seq // the chunk at which Peek last stopped
}

// NewCursor returns a cursor over the ready messages, now and later. A message
// that is put back is shown again. The caller must CloseCursor it.
func (q *Queue) NewCursor() *Cursor {
	k := new(Cursor)
	q.cursors = append(q.cursors, k)
	return k
}

// CloseCursor ends a cursor from NewCursor.
func (q *Queue) CloseCursor(k *Cursor) {
	q.cursors = slices.DeleteFunc(q.cursors, func(other *Cursor) bool { return other == k })
}

// Snapshot returns a cursor over the messages that are ready or taken now, for
// as long as they are unsettled. It needs no closing.
func (q *Queue) Snapshot() *Cursor {
	k := &Cursor{until: make([]Seq, 2*len(q.levels))}
	for ln := range q.lanes {
		k.until[ln.next.Lane()] = ln.next
	}
	for seq := range q.waiting.bySeq {
		if c, slot, ok := q.find(seq); ok {
			k.pass(c, slot)
		}
	}
	return k
}

// Rewind makes every cursor from NewCursor forget what it has passed.
func (q *Queue) Rewind() {
	for _, k := range q.cursors {
		*k = Cursor{}
	}
}

// Skip hides from a cursor a message that Peek has shown. For a snapshot, it must have been a Peek with the same cursor.
func (q *Queue) Skip(k *Cursor, seq Seq) {
	if k.until != nil {
		k.from[seq.Lane()] = seq + 1
	} else if c, slot, ok := q.find(seq); ok {
		k.pass(c, slot)
	}
}

// Hide is Skip for every cursor from NewCursor.
func (q *Queue) Hide(seq Seq) {
	for _, k := range q.cursors {
		q.Skip(k, seq)
	}
}

// Reveal shows a message again to every cursor that has passed it.
func (q *Queue) Reveal(seq Seq) {
	if c, slot, ok := q.find(seq); ok {
		for _, k := range q.cursors {
			k.reveal(c, slot)
		}
	}
}

// passedIn returns nil if the cursor has passed nothing in a chunk.
func (k *Cursor) passedIn(c *chunk) *bitmap {
	if k.recent == nil || k.recentFirst != c.First {
		k.recent, k.recentFirst = k.passed[c.First], c.First
	}
	return k.recent
}

func (k *Cursor) forget(c *chunk) {
	delete(k.passed, c.First)
	k.recent = nil
}

func (k *Cursor) pass(c *chunk, slot int) {
	passed := k.passedIn(c)
	if passed == nil {
		passed = new(bitmap)
		if k.passed == nil {
			k.passed = map[Seq]*bitmap{}
		}
		k.passed[c.First] = passed
	}
	passed.set(slot)
}

// reveal shows a message again, and no other.
func (k *Cursor) reveal(c *chunk, slot int) {
	if passed := k.passedIn(c); passed != nil {
		passed.clear(slot)
	}
	if id := int(c.First.Lane()); id < len(k.from) {
		k.from[id] = min(k.from[id], c.First+Seq(slot))
	}
}

// Peek is Take for a cursor, except that the message stays where it is: see
// Claim and Skip. After Cold, WantedBy says what to load.
func (q *Queue) Peek(k *Cursor, now int64, item *Item) Outcome {
	if missing := 2*len(q.levels) - len(k.from); missing > 0 {
		k.from = append(k.from, make([]Seq, missing)...)
	}
	for _, lv := range slices.Backward(q.levels) {
		if lv == nil {
			continue
		}
		ln := &lv.lanes[0]
		c, slot := q.seek(k, ln)
		if rival, place := q.seek(k, &lv.lanes[1]); rival != nil &&
			(c == nil || c.resident() && rival.First+Seq(place) < c.entries[slot].After) {
			ln, c, slot = &lv.lanes[1], rival, place
		}
		if c == nil {
			continue
		}
		if !c.resident() {
			k.cold = c.First
			return Cold
		}
		entry := &c.entries[slot]
		c.describe(item, slot, entry, ln.redeliveredBelow, now)
		c.touched = true
		if entry.Deadline != 0 && entry.Deadline < now {
			return Expired
		}
		return Taken
	}
	return Empty
}

// seek moves a cursor to the first message of a lane that it may see, if there is one.
func (q *Queue) seek(k *Cursor, ln *lane) (*chunk, int) {
	id, end := ln.next.Lane(), ln.next
	if k.until != nil {
		end = 0
		if int(id) < len(k.until) {
			end = k.until[id]
		}
	}
	from := &k.from[id]
	if *from >= end {
		return nil, 0
	}
	for _, c := range ln.chunks[ln.search(*from):] {
		visible := c.ready
		if k.until != nil {
			visible = c.live
		}
		if passed := k.passedIn(c); passed != nil {
			for i, word := range passed {
				visible[i] &^= word
			}
		}
		if slot := visible.next(int(max(*from, c.First) - c.First)); slot < ChunkSize {
			*from = c.First + Seq(slot)
			if *from >= end {
				return nil, 0
			}
			return c, slot
		}
		// A walk through a long backlog must not leave all of it in memory.
		if *from >= c.First && q.cached > maxCached && c != ln.last() && c.logged == c.Count {
			q.evict(c)
		}
	}
	*from = end
	return nil, 0
}

// WantedBy is Wanted, for the chunk that made Peek report Cold.
func (q *Queue) WantedBy(k *Cursor) (span Span, ok bool) {
	_, ln := q.lane(k.cold.Lane())
	if i := ln.search(k.cold); i < len(ln.chunks) {
		if c := ln.chunks[i]; !c.resident() && !c.loading && c.logged == c.Count {
			c.loading, c.closed = true, true
			return c.Span, true
		}
	}
	return Span{}, false
}

// Claim takes a ready message, wherever it stands.
func (q *Queue) Claim(seq Seq, size uint32) {
	if c, slot, ok := q.find(seq); ok && c.ready.has(slot) {
		_, ln := q.lane(seq.Lane())
		q.makeTaken(ln, c, slot, int64(size))
	}
}

// IsOut reports whether a message is taken or waiting.
func (q *Queue) IsOut(seq Seq) bool {
	c, slot, ok := q.find(seq)
	return ok && !c.ready.has(slot)
}
