package index

import (
	"cmp"
	"container/heap"
	"math"
	"slices"
	"sync"
)

const never = math.MaxInt64

// One call of Expire does about this much, so that its caller can release the queue between calls.
const (
	expireItems = 8 << 10
	expireLoads = 64
	// expireCached is how many entries expiry may keep in memory. Scattered
	// deadlines bring it back to the same chunks again and again.
	expireCached = 1 << 20
)

// NextDue returns when Expire or Wake may next have work, or zero for never.
func (q *Queue) NextDue() int64 {
	due := int64(never)
	if len(q.due) > 0 {
		due = q.due[0].nextDue
	}
	if len(q.waiting.heap) > 0 {
		due = min(due, q.waiting.heap[0].until)
	}
	return due % never
}

// expired is an item, and what Expire sorts it by.
type expired struct {
	deadline int64
	arrival  Seq
	item     Item
}

var expiredLists = sync.Pool{New: func() any { return new([]expired) }}

// Expire takes ready messages whose deadline has come, wherever they stand, and
// appends them to items by deadline, and then by arrival within a priority. If NextDue is still in the past,
// there are more.
func (q *Queue) Expire(now int64, items []Item) ([]Item, error) {
	list := expiredLists.Get().(*[]expired)
	defer expiredLists.Put(list)
	found := (*list)[:0]
	var spare []Entry
	var err error
	for loads := 0; len(q.due) > 0 && q.due[0].nextDue <= now && len(found) < expireItems && loads < expireLoads; {
		c := q.due[0]
		if c.readyCount == 0 {
			q.due.remove(c)
			continue
		}
		if !c.resident() {
			loads++
			if q.cached < expireCached {
				err = q.load(c)
			}
		}
		var entries []Entry
		if err == nil {
			entries, err = q.peek(c, &spare)
		}
		if err != nil {
			break
		}
		_, ln := q.lane(c.First.Lane())
		next := int64(never)
		for slot := c.ready.next(0); slot < ChunkSize; slot = c.ready.next(slot + 1) {
			if entry := &entries[slot]; entry.Deadline > now {
				next = min(next, entry.Deadline)
			} else if entry.Deadline != 0 {
				found = append(found, expired{entry.Deadline, positionOf(c.First+Seq(slot), entry).Arrival, c.item(slot, entry, ln.redeliveredBelow, now)})
				q.makeTaken(ln, c, slot, int64(entry.Size))
			}
		}
		c.touched = true
		c.nextDue = next
		if next == never {
			q.due.remove(c)
		} else {
			heap.Fix(&q.due, 0)
		}
	}
	slices.SortFunc(found, func(a, b expired) int {
		if a.deadline != b.deadline {
			return cmp.Compare(a.deadline, b.deadline)
		}
		return cmp.Or(cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.item.Seq, b.item.Seq))
	})
	*list = found
	for _, e := range found {
		items = append(items, e.item)
	}
	return items, err
}

// dueHeap holds one element for each chunk with deadlines, not one for each message.
type dueHeap []*chunk

func (h *dueHeap) lower(c *chunk, deadline int64) {
	if c.duePlace == 0 {
		c.nextDue = deadline
		heap.Push(h, c)
	} else if deadline < c.nextDue {
		c.nextDue = deadline
		heap.Fix(h, c.duePlace-1)
	}
}

func (h *dueHeap) remove(c *chunk) {
	if c.duePlace != 0 {
		heap.Remove(h, c.duePlace-1)
	}
}

func (h *dueHeap) Len() int { return len(*h) }

func (h *dueHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.nextDue < b.nextDue || a.nextDue == b.nextDue && a.First < b.First
}

func (h *dueHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].duePlace, s[j].duePlace = i+1, j+1
}

func (h *dueHeap) Push(c any) {
	*h = append(*h, c.(*chunk))
	c.(*chunk).duePlace = len(*h)
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	c.duePlace, c.nextDue = 0, 0
	return c
}
