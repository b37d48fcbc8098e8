package router

import (
	"maps"
	"slices"
)

// shrinkFactor is how many times too large a collection may be before it is
// rebuilt, which keeps the cost of a removal constant when amortised.
const shrinkFactor = 4

// A shrinkingMap is a map that gives memory back as it empties, which Go's does not.
// Read m directly. The zero value is empty.
type shrinkingMap[K comparable, V any] struct {
	m    map[K]V
	peak int
}

func (d *shrinkingMap[K, V]) put(key K, value V) {
	if d.m == nil {
		d.m = make(map[K]V)
	}
	d.m[key] = value
	d.peak = max(d.peak, len(d.m))
}

func (d *shrinkingMap[K, V]) remove(key K) {
	delete(d.m, key)
	if len(d.m) == 0 {
		*d = shrinkingMap[K, V]{}
	} else if len(d.m)*shrinkFactor < d.peak {
		*d = shrinkingMap[K, V]{m: maps.Collect(maps.All(d.m)), peak: len(d.m)}
	}
}

// obtain returns the value for key, adding a zero one if there is none.
func obtain[K comparable, V any](d *shrinkingMap[K, *V], key K) *V {
	value := d.m[key]
	if value == nil {
		value = new(V)
		d.put(key, value)
	}
	return value
}

// removeAt fills s[i] with the last element and drops that.
func removeAt[T any](s []T, i int) []T {
	last := len(s) - 1
	s[i] = s[last]
	clear(s[last:])
	if last*shrinkFactor < cap(s) {
		return append([]T(nil), s[:last]...)
	}
	return s[:last]
}

// scanLimit is the size up to which a bag finds items without a map.
const scanLimit = 8

// A multiset counts how often each item was added, and keeps the distinct items in
// one slice for Route to copy. The zero value is empty.
type multiset[T comparable] struct {
	items  []T
	counts []int
	places shrinkingMap[T, int] // each item's index, while there are more than scanLimit
}

func (b *multiset[T]) empty() bool { return len(b.items) == 0 }

// appendTo appends the distinct items to dst.
func (b *multiset[T]) appendTo(dst []T) []T {
	if len(b.items) == 1 { // the usual case, and much cheaper than a bulk copy
		return append(dst, b.items[0])
	}
	return append(dst, b.items...)
}

// find returns the index of item, or -1.
func (b *multiset[T]) find(item T) int {
	if len(b.items) <= scanLimit {
		return slices.Index(b.items, item)
	}
	if i, ok := b.places.m[item]; ok {
		return i
	}
	return -1
}

func (b *multiset[T]) add(item T) {
	if i := b.find(item); i >= 0 {
		b.counts[i]++
		return
	}
	b.items, b.counts = append(b.items, item), append(b.counts, 1)
	if len(b.items) > scanLimit {
		for i := len(b.places.m); i < len(b.items); i++ {
			b.places.put(b.items[i], i)
		}
	}
}

// remove undoes one add.
func (b *multiset[T]) remove(item T) {
	i := b.find(item)
	b.counts[i]--
	if b.counts[i] > 0 {
		return
	}
	moved := b.items[len(b.items)-1]
	b.items, b.counts = removeAt(b.items, i), removeAt(b.counts, i)
	if len(b.items) <= scanLimit {
		b.places = shrinkingMap[T, int]{}
		return
	}
	b.places.put(moved, i)
	b.places.remove(item)
}

// An indexedMap is a shrinkingMap whose values also lie in one slice, for Route to scan.
// The zero value is empty.
type indexedMap[K comparable, V any] struct {
	entries []*entry[K, V]
	byKey   shrinkingMap[K, *entry[K, V]]
}

type entry[K comparable, V any] struct {
	key   K
	index int // in entries; changes when another entry is removed
	value V
}

// obtain returns the entry for key, adding a zero one if there is none.
func (r *indexedMap[K, V]) obtain(key K) *entry[K, V] {
	e := r.byKey.m[key]
	if e == nil {
		e = &entry[K, V]{key: key, index: len(r.entries)}
		r.entries = append(r.entries, e)
		r.byKey.put(key, e)
	}
	return e
}

func (r *indexedMap[K, V]) remove(e *entry[K, V]) {
	r.entries[len(r.entries)-1].index = e.index
	r.entries = removeAt(r.entries, e.index)
	r.byKey.remove(e.key)
}
