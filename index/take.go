package index

// Outcome is what Take found.
type Outcome uint8

const (
	// Empty means that no message is ready.
	Empty Outcome = iota
	// Taken means that the item is now the caller's, to settle or put back.
	Taken
	// Expired is Taken, for a message whose deadline has passed.
	Expired
	// Cold means that the next message's entry must be loaded first: see Wanted and LoadHead.
	Cold
)

// Take takes the oldest ready message of the highest priority.
func (q *Queue) Take(now int64, item *Item) Outcome {
	if q.ready.Count == 0 {
		return Empty
	}
	ln, c, slot := q.newest.lane, q.newest.chunk, 0
	if q.ready.Count == 1 && c != nil && c.ready.has(c.Count-1) { // as it is whenever a consumer waits
		slot = c.Count - 1
	} else {
		ln, c, slot = q.head()
	}
	if !c.resident() {
		return Cold
	}
	entry := &c.entries[slot]
	c.describe(item, slot, entry, ln.redeliveredBelow, now)
	q.makeTaken(ln, c, slot, int64(entry.Size))
	c.touched = true
	if entry.Deadline != 0 && entry.Deadline < now {
		return Expired
	}
	return Taken
}

// head finds the next message, or the cold chunk that must be loaded to tell which it is. One must be ready.
func (q *Queue) head() (*lane, *chunk, int) {
	lv := q.levels[q.heap[0]]
	for lv.lanes[0].ready+lv.lanes[1].ready == 0 {
		lv.inHeap = false
		q.popLevel()
		lv = q.levels[q.heap[0]]
	}
	transient, durable := &lv.lanes[0], &lv.lanes[1]
	if transient.ready == 0 {
		c, slot := durable.head()
		return durable, c, slot
	}
	c, slot := transient.head()
	if durable.ready > 0 && c.resident() {
		if rival, place := durable.head(); rival.First+Seq(place) < c.entries[slot].After {
			return durable, rival, place
		}
	}
	return transient, c, slot
}

func (ln *lane) head() (*chunk, int) {
	for ln.chunks[ln.cursor].readyCount == 0 {
		ln.cursor++
	}
	c := ln.chunks[ln.cursor]
	c.firstReady = c.ready.next(c.firstReady)
	return c, c.firstReady
}

func (q *Queue) pushLevel(priority uint8) {
	q.heap = append(q.heap, priority)
	for i := len(q.heap) - 1; i > 0 && q.heap[(i-1)/2] < priority; i = (i - 1) / 2 {
		q.heap[i], q.heap[(i-1)/2] = q.heap[(i-1)/2], priority
	}
}

func (q *Queue) popLevel() {
	last := len(q.heap) - 1
	q.heap[0], q.heap = q.heap[last], q.heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && q.heap[child+1] > q.heap[child] {
			child++
		}
		if q.heap[i] > q.heap[child] {
			return
		}
		q.heap[i], q.heap[child] = q.heap[child], q.heap[i]
	}
}

// Lookup describes an unsettled message, and loads its chunk if it must.
func (q *Queue) Lookup(seq Seq) (item Item, ok bool, err error) {
	c, slot, ok := q.find(seq)
	if !ok {
		return item, false, nil
	}
	if err := q.load(c); err != nil {
		return item, false, err
	}
	_, ln := q.lane(seq.Lane())
	return c.item(slot, &c.entries[slot], ln.redeliveredBelow, c.createdAt+freshFor), true, nil
}

// Oldest returns the first unsettled message of a lane or, if it has none, Next.
func (q *Queue) Oldest(id Lane) Seq {
	_, ln := q.lane(id)
	if len(ln.chunks) == 0 {
		return ln.next
	}
	return ln.chunks[0].First + Seq(ln.chunks[0].live.next(0))
}

// Each gives visit every unsettled message from a Seq on, without taking any,
// until visit returns false. It goes lane by lane, highest priority first; from
// zero it starts at the very beginning. visit must not change the queue.
func (q *Queue) Each(from Seq, visit func(item Item, ready bool) bool) error {
	var spare []Entry
	for ln, c := range q.chunksFrom(from) {
		entries, err := q.peek(c, &spare)
		if err != nil {
			return err
		}
		for slot := c.live.next(c.slotFrom(from)); slot < ChunkSize; slot = c.live.next(slot + 1) {
			if !visit(c.item(slot, &entries[slot], ln.redeliveredBelow, c.createdAt+freshFor), c.ready.has(slot)) {
				return nil
			}
		}
	}
	return nil
}
