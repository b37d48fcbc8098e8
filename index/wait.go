package index

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
)

type wait struct {
	until int64
	seq   Seq
	size  uint32
}

func (w wait) compare(other wait) int {
	return cmp.Or(cmp.Compare(w.until, other.until), cmp.Compare(w.seq, other.seq))
}

// waits are the messages that wait for a retry or a delay. Their chunks have a bit for each.
type waits struct {
	bySeq map[Seq]wait
	// heap also has waits that were ended early, but never on top.
	heap  waitHeap
	total Totals
}

// fewWaits is a number of waits so small that their memory is not worth freeing.
const fewWaits = 256

func (ws *waits) add(w wait) {
	if ws.bySeq == nil {
		ws.bySeq = map[Seq]wait{}
	}
	ws.bySeq[w.seq] = w
	heap.Push(&ws.heap, w)
	ws.total.add(1, int64(w.size))
}

func (ws *waits) remove(w wait) {
	delete(ws.bySeq, w.seq)
	ws.total.add(-1, -int64(w.size))
	switch {
	case len(ws.bySeq) == 0 && cap(ws.heap) > fewWaits:
		*ws = waits{}
	case len(ws.heap) > fewWaits+2*len(ws.bySeq):
		ws.heap = slices.SortedFunc(maps.Values(ws.bySeq), wait.compare) // a sorted slice is a valid heap
	}
	for len(ws.heap) > 0 && !ws.has(ws.heap[0]) {
		heap.Pop(&ws.heap)
	}
}

func (ws *waits) has(w wait) bool { return ws.bySeq[w.seq] == w }

func (c *chunk) waits(slot int) bool { return c.waiting != nil && c.waiting.has(slot) }

// beginWait makes a taken message wait.
func (q *Queue) beginWait(c *chunk, slot int, size uint32, until int64) {
	q.forgetWait(c, slot)
	if c.waiting == nil {
		c.waiting = new(bitmap)
	}
	c.waiting.set(slot)
	q.waiting.add(wait{until, c.First + Seq(slot), size})
}

// forgetWait leaves a message taken if it was waiting, and returns that wait.
func (q *Queue) forgetWait(c *chunk, slot int) (w wait, waited bool) {
	if !c.waits(slot) {
		return w, false
	}
	w = q.waiting.bySeq[c.First+Seq(slot)]
	c.waiting.clear(slot)
	q.waiting.remove(w)
	return w, true
}

// Delay has a message that has just been appended wait until a time.
func (q *Queue) Delay(seq Seq, size uint32, until int64) {
	q.Claim(seq, size)
	if c, slot, ok := q.find(seq); ok {
		q.beginWait(c, slot, size, until)
	}
}

// Postpone has a taken message wait, until a time or its own deadline, before it is ready again.
func (q *Queue) Postpone(seq Seq, size uint32, until int64) {
	c, slot, ok := q.find(seq)
	if !ok {
		return
	}
	if c.soonest != 0 && c.soonest < until && q.load(c) == nil && c.entries[slot].Deadline != 0 {
		until = min(until-1, c.entries[slot].Deadline) + 1
	}
	q.beginWait(c, slot, size, until)
}

// EndWait makes a waiting message ready, and returns until when it would have waited. For any other it returns zero.
func (q *Queue) EndWait(seq Seq) (until int64) {
	c, slot, ok := q.find(seq)
	if !ok {
		return 0
	}
	w, waited := q.forgetWait(c, slot)
	if !waited {
		return 0
	}
	q.Requeue(seq, w.size)
	if q.Woken != nil {
		q.Woken(seq)
	}
	return w.until
}

// Wake makes ready the waiting messages whose time has come.
func (q *Queue) Wake(now int64) {
	for len(q.waiting.heap) > 0 && q.waiting.heap[0].until <= now {
		q.EndWait(q.waiting.heap[0].seq)
	}
}

// WakeHead ends the wait of the message that Take would give if none were waiting. It may have to load a chunk.
func (q *Queue) WakeHead() error {
	if q.waiting.total.Count == 0 {
		return nil
	}
	for _, lv := range slices.Backward(q.levels) {
		if lv == nil {
			continue
		}
		c, slot := lv.lanes[0].firstUntaken()
		rival, place := lv.lanes[1].firstUntaken()
		if c != nil && rival != nil {
			if err := q.load(c); err != nil {
				return err
			}
		}
		if rival != nil && (c == nil || rival.First+Seq(place) < c.entries[slot].After) {
			c, slot = rival, place
		}
		if c != nil {
			q.EndWait(c.First + Seq(slot))
			break
		}
	}
	return nil
}

// firstUntaken finds the first message that is ready or waiting, if there is one.
func (ln *lane) firstUntaken() (*chunk, int) {
	for _, c := range ln.chunks {
		slot := c.ready.next(0)
		if c.waiting != nil {
			slot = min(slot, c.waiting.next(0))
		}
		if slot < ChunkSize {
			return c, slot
		}
	}
	return nil, 0
}

// Retrying lists, in order, the waiting messages that have come back at least once.
func (q *Queue) Retrying() (seqs []Seq) {
	for seq := range q.waiting.bySeq {
		if c, slot, ok := q.find(seq); ok && c.returns != nil && c.returns[slot] > 0 {
			seqs = append(seqs, seq)
		}
	}
	slices.Sort(seqs)
	return seqs
}

// Waits returns until when each waiting message waits.
func (q *Queue) Waits() map[Seq]int64 {
	waits := make(map[Seq]int64, len(q.waiting.bySeq))
	for seq, w := range q.waiting.bySeq {
		waits[seq] = w.until
	}
	return waits
}

type waitHeap []wait

func (h *waitHeap) Len() int           { return len(*h) }
func (h *waitHeap) Less(i, j int) bool { return (*h)[i].compare((*h)[j]) < 0 }
func (h *waitHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *waitHeap) Push(w any)         { *h = append(*h, w.(wait)) }

func (h *waitHeap) Pop() any {
	w := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return w
}
