package broker

import (
	"cmp"
	"slices"
	"sort"

	"github.com/leveretmq/leveret/index"
)

// debt is an unacknowledged delivery. It holds no pointer, so the collector need not look at it.
type debt struct {
	tag             uint64
	seq             index.Seq // zero once it is settled
	segment, offset uint32
	size            uint32
	slot            uint32 // of its consumer
}

func (d *debt) item() index.Item {
	return index.Item{Seq: d.seq, Segment: d.segment, Offset: d.offset, Size: d.size}
}

// ledger lists a session's unacknowledged deliveries by tag.
type ledger struct {
	lastTag uint64
	debts   []debt // those before head are settled, and holes more after it
	head    int
	holes   int

	consumers []*Consumer
	freeSlots []uint32
}

func (l *ledger) len() int { return len(l.debts) - l.head - l.holes }

func (l *ledger) add(c *Consumer, item *index.Item) {
	c.inLedger++
	if c.inLedger == 1 {
		if last := len(l.freeSlots) - 1; last >= 0 {
			c.slot, l.freeSlots = l.freeSlots[last], l.freeSlots[:last]
			l.consumers[c.slot] = c
		} else {
			c.slot, l.consumers = uint32(len(l.consumers)), append(l.consumers, c)
		}
	}
	l.debts = append(l.debts, debt{l.lastTag, item.Seq, item.Segment, item.Offset, item.Size, c.slot})
}

// release returns the consumer of a debt that has been taken and will not be restored.
func (l *ledger) release(d *debt) *Consumer {
	c := l.consumers[d.slot]
	c.inLedger--
	if c.inLedger == 0 {
		l.consumers[c.slot], l.freeSlots = nil, append(l.freeSlots, c.slot)
	}
	return c
}

// search returns the place of the first debt with at least a tag.
func (l *ledger) search(tag uint64) int {
	debts := l.debts[l.head:]
	if len(debts) > 0 { // tags are mostly consecutive
		if guess := tag - debts[0].tag; guess < uint64(len(debts)) && debts[guess].tag == tag {
			return l.head + int(guess)
		}
	}
	return l.head + sort.Search(len(debts), func(i int) bool { return debts[i].tag >= tag })
}

// take removes a delivery or, with multiple, all up to it, and appends them to taken.
// With multiple, tag zero means all. It fails if the tag is not outstanding.
func (l *ledger) take(taken []debt, tag uint64, multiple bool) ([]debt, bool) {
	end := len(l.debts)
	if tag != 0 || !multiple {
		i := l.search(tag)
		if i == len(l.debts) || l.debts[i].tag != tag || l.debts[i].seq == 0 {
			return taken, false
		}
		end = i + 1
		if !multiple && i > l.head {
			taken = append(taken, l.debts[i])
			l.debts[i].seq = 0
			l.holes++
			l.tidy()
			return taken, true
		}
	}
	for _, d := range l.debts[l.head:end] {
		if d.seq != 0 {
			taken = append(taken, d)
		} else {
			l.holes--
		}
	}
	l.head = end
	l.tidy()
	return taken, true
}

// takeWhere removes the deliveries from first to last that pass a test, which may be nil, and appends them to taken.
func (l *ledger) takeWhere(taken []debt, first, last uint64, test func(*debt) bool) []debt {
	for i := l.search(first); i < len(l.debts) && l.debts[i].tag <= last; i++ {
		if d := &l.debts[i]; d.seq != 0 && (test == nil || test(d)) {
			taken = append(taken, *d)
			d.seq = 0
			l.holes++
		}
	}
	for l.head < len(l.debts) && l.debts[l.head].seq == 0 {
		l.head, l.holes = l.head+1, l.holes-1
	}
	l.tidy()
	return taken
}

// tidy closes up the list once half of it is waste, so a debt is moved a constant number of times.
func (l *ledger) tidy() {
	if l.len() > len(l.debts)/2 {
		return
	}
	kept := l.debts[:0]
	if cap(kept) > max(4<<10, 16*l.len()) {
		kept = nil
	}
	for _, d := range l.debts[l.head:] {
		if d.seq != 0 {
			kept = append(kept, d)
		}
	}
	l.debts, l.head, l.holes = kept, 0, 0
}

// restore undoes take.
func (l *ledger) restore(taken []debt) {
	if len(taken) == 0 {
		return
	}
	l.debts = slices.DeleteFunc(append(l.debts[l.head:], taken...), func(d debt) bool { return d.seq == 0 })
	slices.SortFunc(l.debts, func(a, b debt) int { return cmp.Compare(a.tag, b.tag) })
	l.head, l.holes = 0, 0
}

// owes reports whether any tag from first to last is outstanding.
func (l *ledger) owes(first, last uint64) bool {
	for _, d := range l.debts[l.search(first):] {
		if d.tag > last {
			break
		}
		if d.seq != 0 {
			return true
		}
	}
	return false
}
