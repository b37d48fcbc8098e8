package index

import (
	"iter"
	"slices"
	"unsafe"
)

// View is a copy of one chunk, which can be read while its queue goes on. It keeps its segment until Close.
type View struct {
	queue            *Queue
	chunk            chunk
	from             int // the first slot to show
	redeliveredBelow Seq
}

// View copies the first chunk of from's lane that has an unsettled message from
// there on. It loads nothing, and returns nil if there is no such chunk.
func (q *Queue) View(from Seq) *View {
	for ln, c := range q.chunksFrom(from) {
		if c.First.Lane() != from.Lane() {
			break
		}
		if slot := c.slotFrom(from); c.live.next(slot) < ChunkSize {
			v := &View{queue: q, chunk: *c, from: slot, redeliveredBelow: ln.redeliveredBelow}
			v.chunk.entries, v.chunk.returns = slices.Clone(c.entries), slices.Clone(c.returns)
			if c.waiting != nil {
				v.chunk.waiting = new(*c.waiting)
			}
			q.Storage.Retain(c.First.Lane(), c.Segment)
			return v
		}
	}
	return nil
}

// chunksFrom yields the chunks from the one that has a Seq on, lane by lane. Zero is the very beginning.
func (q *Queue) chunksFrom(from Seq) iter.Seq2[*lane, *chunk] {
	return func(yield func(*lane, *chunk) bool) {
		for ln := range q.lanes {
			start := 0
			if id := ln.next.Lane(); from != 0 && id > from.Lane() {
				continue
			} else if id == from.Lane() {
				start = ln.search(from)
			}
			for _, c := range ln.chunks[start:] {
				if !yield(ln, c) {
					return
				}
			}
		}
	}
}

// slotFrom returns the slot of a Seq, or zero if the chunk does not have it.
func (c *chunk) slotFrom(from Seq) int {
	if from-c.First < Seq(c.Count) {
		return int(from - c.First)
	}
	return 0
}

// List returns the view's messages, of which there is at least one, as they were when it was made.
// It needs no access to the queue.
func (v *View) List() ([]Listed, error) {
	c := &v.chunk
	entries, err := v.queue.peek(c, new([]Entry))
	if err != nil {
		return nil, err
	}
	listed := make([]Listed, 0, c.liveCount)
	for slot := c.live.next(v.from); slot < ChunkSize; slot = c.live.next(slot + 1) {
		entry := &entries[slot]
		item := c.item(slot, entry, v.redeliveredBelow, c.createdAt+freshFor)
		listed = append(listed, Listed{item, positionOf(item.Seq, entry), entry.Deadline, c.ready.has(slot), c.waits(slot)})
	}
	return listed, nil
}

// End returns the Seq from which to ask for the next view.
func (v *View) End() Seq { return v.chunk.end() }

// Close releases the segment.
func (v *View) Close() { v.queue.Storage.Release(v.chunk.First.Lane(), v.chunk.Segment) }

// TakeItem is Claim for a message that a View has shown. It reports false if that is no longer ready.
func (q *Queue) TakeItem(item Item) bool {
	before := q.ready.Count
	q.Claim(item.Seq, item.Size)
	return q.ready.Count < before
}

// Footprint returns about how many bytes of memory the queue's chunks and cached entries take.
func (q *Queue) Footprint() int64 {
	size := q.cached*int(unsafe.Sizeof(Entry{})) + (len(q.waiting.heap)+2*len(q.waiting.bySeq))*int(unsafe.Sizeof(wait{}))
	for ln := range q.lanes {
		size += int(unsafe.Sizeof(*ln)) + len(ln.chunks)*int(unsafe.Sizeof(chunk{}))
	}
	return int64(size)
}
