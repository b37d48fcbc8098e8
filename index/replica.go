package index

// The methods here let one queue follow another, which decides each message's Seq and when it is settled.

// Next returns the Seq that the next message of a lane will get.
func (q *Queue) Next(id Lane) Seq {
	_, ln := q.lane(id)
	return ln.next
}

// Ends returns Next of every lane that has had a message, highest priority first.
func (q *Queue) Ends() (ends []Seq) {
	for ln := range q.lanes {
		if ln.next != ln.next.Lane().First() {
			ends = append(ends, ln.next)
		}
	}
	return ends
}

// Holds reports whether a message is unsettled.
func (q *Queue) Holds(seq Seq) bool {
	_, _, ok := q.find(seq)
	return ok
}

// NextChunk returns the first Seq, from one on, that may be that of an unsettled message of its lane. If there is none, it is the highest of all.
func (q *Queue) NextChunk(from Seq) Seq {
	_, ln := q.lane(from.Lane())
	if i := ln.search(from); i < len(ln.chunks) {
		return max(from, ln.chunks[i].First)
	}
	return ^Seq(0)
}

// SkipTo makes seq, which must be beyond Next, the next of its lane. An Append must follow.
func (q *Queue) SkipTo(seq Seq) {
	_, ln := q.lane(seq.Lane())
	ln.next = seq
	ln.skipped = true
	if ln.last() != nil {
		ln.last().closed = true
	}
}

// SettleRange settles whichever of count messages from first on are unsettled, be they taken or ready.
// Unless LoadEdges comes first, the byte counts of a chunk that is not in memory stay too high until it is loaded or empty.
func (q *Queue) SettleRange(first Seq, count uint64) {
	_, ln := q.lane(first.Lane())
	for seq := first; ; {
		i := ln.search(seq)
		if i == len(ln.chunks) {
			return
		}
		c := ln.chunks[i]
		start, end := c.First, c.end()
		seq = max(seq, start)
		if uint64(seq-first) >= count {
			return
		}
		for left := c.liveCount; left > 0 && seq < end && uint64(seq-first) < count; seq++ {
			if slot := int(seq - start); c.live.has(slot) {
				var size int64
				if slot >= c.base {
					size = int64(c.entries[slot-c.base].Size)
				}
				if c.ready.has(slot) {
					q.makeTaken(ln, c, slot, size)
				}
				q.settle(c, slot, size) // the last frees the chunk
				left--
			}
		}
	}
}

// LoadEdges loads the chunks of which SettleRange would settle only a part, since it needs the sizes of those messages.
func (q *Queue) LoadEdges(first Seq, count uint64) error {
	if q.cold == 0 || count == 0 {
		return nil
	}
	_, ln := q.lane(first.Lane())
	last := first + Seq(count-1)
	for _, edge := range [...]Seq{first, last} {
		i := ln.search(edge)
		if i == len(ln.chunks) {
			break
		}
		c := ln.chunks[i]
		if c.First > edge || first <= c.First && c.end()-1 <= last {
			continue
		}
		if err := q.load(c); err != nil {
			return err
		}
	}
	return nil
}

// Recount corrects the byte counts that SettleRange has left too high.
func (q *Queue) Recount() error {
	for ln := range q.lanes {
		for _, c := range ln.chunks {
			if c.resident() || c.liveCount == c.Count {
				continue
			}
			if err := q.load(c); err != nil {
				return err
			}
			q.evict(c)
		}
	}
	return nil
}

// MarkRedelivered has the messages of a lane that are below end count as perhaps delivered.
func (q *Queue) MarkRedelivered(end Seq) {
	_, ln := q.lane(end.Lane())
	ln.redeliveredBelow = max(ln.redeliveredBelow, min(end, ln.next))
}

// RedeliveredBelow returns the highest end that MarkRedelivered, or a crash, has given a lane. It may be zero.
func (q *Queue) RedeliveredBelow(id Lane) Seq {
	_, ln := q.lane(id)
	return ln.redeliveredBelow
}

// TakeAll takes every ready or waiting message, and tells taken of each run of them.
func (q *Queue) TakeAll(taken func(first Seq, count int)) (all Totals) {
	q.Wake(never)
	for ln := range q.lanes {
		for _, c := range ln.chunks {
			for from := c.ready.next(0); from < ChunkSize; {
				count := c.ready.runFrom(from)
				taken(c.First+Seq(from), count)
				from = c.ready.next(from + count)
			}
			c.ready, c.readyCount, c.readyBytes = bitmap{}, 0, 0
		}
		ln.ready = 0
	}
	all, q.ready = q.ready, Totals{}
	return all
}

// RequeueAll puts back every taken message, because their consumers have gone.
func (q *Queue) RequeueAll() {
	q.ready = Totals{}
	for ln := range q.lanes {
		ln.ready = 0
		ln.cursor = 0
		for _, c := range ln.chunks {
			c.ready = c.live
			c.readyCount = c.liveCount
			c.readyBytes = c.liveBytes
			c.firstReady = 0
			q.ready.add(c.liveCount, c.liveBytes)
			ln.ready += c.liveCount
			if c.soonest != 0 {
				q.due.lower(c, c.soonest)
			}
		}
		if lv, _ := q.lane(ln.next.Lane()); ln.ready > 0 && !lv.inHeap {
			lv.inHeap = true
			q.pushLevel(ln.next.Lane().Priority())
		}
	}
	for seq, w := range q.waiting.bySeq {
		q.Claim(seq, w.size)
	}
	q.Rewind()
}

// SetReturns raises how often a message has come back, and has it wait until a time if that is not zero and it is ready.
func (q *Queue) SetReturns(seq Seq, size uint32, returns uint16, until int64) {
	(&Recovery{Queue: q}).Returned(seq, returns, 0)
	if until == 0 {
		return
	}
	q.EndWait(seq) // a follower wakes no message, so it may still have the wait of an earlier return
	if q.TakeItem(Item{Seq: seq, Size: size}) {
		q.Postpone(seq, size, until)
	}
}

// UndoReturn takes back one CountReturn, and ends the message's wait.
func (q *Queue) UndoReturn(seq Seq) {
	if c, slot, ok := q.find(seq); ok && c.returns != nil && c.returns[slot] > 0 {
		c.returns[slot]--
	}
	q.EndWait(seq)
}

// Deadline returns that of a taken message whose chunk is in memory.
func (q *Queue) Deadline(seq Seq) int64 {
	if c, slot, ok := q.find(seq); ok && c.resident() {
		return c.entries[slot].Deadline
	}
	return 0
}
