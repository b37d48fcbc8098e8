package queue

import (
	"encoding/binary"
	"slices"
	"sort"
)

// Ranges is a set of positive numbers. Its ranges are in order, and do not touch.
type Ranges []numberRange

type numberRange struct{ first, last int64 }

// MaxRangeSize is the most that AppendTo writes for one range.
const MaxRangeSize = 2 * binary.MaxVarintLen64

// search returns the place of the first range that reaches a number.
func (all Ranges) search(n int64) int {
	return sort.Search(len(all), func(i int) bool { return all[i].last >= n })
}

func (all Ranges) has(n int64) bool {
	i := all.search(n)
	return i < len(all) && all[i].first <= n
}

// add does nothing if last is below first.
func (all *Ranges) add(first, last int64) {
	if last < first {
		return
	}
	list := *all
	start := list.search(first - 1)
	end := start
	for ; end < len(list) && list[end].first-1 <= last; end++ {
		first, last = min(first, list[end].first), max(last, list[end].last)
	}
	*all = slices.Replace(list, start, end, numberRange{first, last})
}

// Highest returns at most so many ranges, without the lowest ones.
func (all Ranges) Highest(count int) Ranges { return all[max(len(all)-count, 0):] }

// AppendTo writes two varints for each range: its distance from the one before, and its length less one.
func (all Ranges) AppendTo(b []byte) []byte {
	var before int64
	for _, r := range all {
		b = binary.AppendUvarint(b, uint64(r.first-before))
		b = binary.AppendUvarint(b, uint64(r.last-r.first))
		before = r.last
	}
	return b
}

// Decode adds what AppendTo has written, and reports whether that is well formed.
func (all *Ranges) Decode(b []byte) bool {
	for before := int64(0); len(b) > 0; {
		distance, n := binary.Uvarint(b)
		if n <= 0 {
			return false
		}
		length, m := binary.Uvarint(b[n:])
		first := before + int64(distance)
		last := first + int64(length)
		if m <= 0 || first <= before || last < first {
			return false
		}
		all.add(first, last)
		b, before = b[n+m:], last
	}
	return true
}
