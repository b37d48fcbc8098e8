package broker

import (
	"cmp"
	"slices"
	"sort"

	"github.com/leveretmq/leveret/index"
)

// unacked is an unacknowledged delivery. It holds no pointer, so the collector need not look at it.
type unacked struct {
	tag             uint64
	seq             index.Seq // zero once it is settled
	segment, offset uint32
	size            uint32
	slot            uint32 // of its Holder
}

func (d *unacked) item() index.Item {
	return index.Item{Seq: d.seq, Segment: d.segment, Offset: d.offset, Size: d.size}
}

// unackedSet lists a session's unacknowledged deliveries by tag.
type unackedSet struct {
	lastTag uint64
	list    []unacked // those before head are settled, and holes more after it
	head    int
	holes   int

	holders   []*Holder
	freeSlots []uint32
}

func (s *unackedSet) len() int { return len(s.list) - s.head - s.holes }

func (s *unackedSet) add(h *Holder, item *index.Item) {
	s.list = append(s.list, unacked{s.lastTag, item.Seq, item.Segment, item.Offset, item.Size, s.hold(h)})
}

// hold counts one more delivery of a Holder, and returns its slot.
func (s *unackedSet) hold(h *Holder) uint32 {
	h.count++
	if h.count == 1 {
		if last := len(s.freeSlots) - 1; last >= 0 {
			h.slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
			s.holders[h.slot] = h
		} else {
			h.slot, s.holders = uint32(len(s.holders)), append(s.holders, h)
		}
	}
	return h.slot
}

// release returns the Holder of a delivery that has been taken and will not be restored.
func (s *unackedSet) release(d *unacked) *Holder {
	h := s.holders[d.slot]
	h.ReturnCredit()
	h.count--
	if h.count == 0 {
		s.holders[h.slot], s.freeSlots = nil, append(s.freeSlots, h.slot)
	}
	return h
}

// search returns the place of the first delivery with at least a tag.
func (s *unackedSet) search(tag uint64) int {
	list := s.list[s.head:]
	if len(list) > 0 { // tags are mostly consecutive
		if guess := tag - list[0].tag; guess < uint64(len(list)) && list[guess].tag == tag {
			return s.head + int(guess)
		}
	}
	return s.head + sort.Search(len(list), func(i int) bool { return list[i].tag >= tag })
}

// find returns the delivery of a tag, or nil if that is not unacknowledged.
func (s *unackedSet) find(tag uint64) *unacked {
	if i := s.search(tag); i < len(s.list) && s.list[i].tag == tag && s.list[i].seq != 0 {
		return &s.list[i]
	}
	return nil
}

// take removes a delivery or, with multiple, all up to it, and appends them to taken.
// With multiple, tag zero means all. It fails if the tag is not outstanding.
func (s *unackedSet) take(taken []unacked, tag uint64, multiple bool) ([]unacked, bool) {
	end := len(s.list)
	if tag != 0 || !multiple {
		i := s.search(tag)
		if i == len(s.list) || s.list[i].tag != tag || s.list[i].seq == 0 {
			return taken, false
		}
		end = i + 1
		if !multiple && i > s.head {
			taken = append(taken, s.list[i])
			s.list[i].seq = 0
			s.holes++
			s.compact()
			return taken, true
		}
	}
	for _, d := range s.list[s.head:end] {
		if d.seq != 0 {
			taken = append(taken, d)
		} else {
			s.holes--
		}
	}
	s.head = end
	s.compact()
	return taken, true
}

// takeWhere removes the deliveries from first to last that pass a test, which may be nil, and appends them to taken.
func (s *unackedSet) takeWhere(taken []unacked, first, last uint64, test func(*unacked) bool) []unacked {
	for i := s.search(first); i < len(s.list) && s.list[i].tag <= last; i++ {
		if d := &s.list[i]; d.seq != 0 && (test == nil || test(d)) {
			taken = append(taken, *d)
			d.seq = 0
			s.holes++
		}
	}
	for s.head < len(s.list) && s.list[s.head].seq == 0 {
		s.head, s.holes = s.head+1, s.holes-1
	}
	s.compact()
	return taken
}

// compact closes up the list once half of it is waste, so a delivery is moved a constant number of times.
func (s *unackedSet) compact() {
	if s.len() > len(s.list)/2 {
		return
	}
	kept := s.list[:0]
	if cap(kept) > max(4<<10, 16*s.len()) {
		kept = nil
	}
	for _, d := range s.list[s.head:] {
		if d.seq != 0 {
			kept = append(kept, d)
		}
	}
	s.list, s.head, s.holes = kept, 0, 0
}

// restore undoes take.
func (s *unackedSet) restore(taken []unacked) {
	if len(taken) == 0 {
		return
	}
	s.list = slices.DeleteFunc(append(s.list[s.head:], taken...), func(d unacked) bool { return d.seq == 0 })
	slices.SortFunc(s.list, func(a, b unacked) int { return cmp.Compare(a.tag, b.tag) })
	s.head, s.holes = 0, 0
}

// hasAny reports whether any tag from first to last is unacknowledged.
func (s *unackedSet) hasAny(first, last uint64) bool {
	for _, d := range s.list[s.search(first):] {
		if d.tag > last {
			break
		}
		if d.seq != 0 {
			return true
		}
	}
	return false
}
