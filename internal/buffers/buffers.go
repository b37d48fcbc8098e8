// Package buffers lends large byte slices by size, so that a stream of batches leaves nothing to zero or collect.
//
// Giving a slice back is never required: one that is kept, or whose last use is hard to tell, is collected like any other.
package buffers

import (
	"math/bits"
	"sync"
)

// Smaller slices are cheap to allocate, and larger ones too costly to keep.
const (
	minBits, maxBits = 12, 23
	minSize, maxSize = 1 << minBits, 1 << maxBits
)

// Each doubling of the size has two pools, so that at most a third of a slice is wasted.
var pools [2*(maxBits-minBits) + 1]sync.Pool

// Scramble makes Put overwrite every slice, so that a test notices a later use. It is set before any other call.
var Scramble bool

// classOf returns the pool for a size from minSize to maxSize, and the capacity of its slices.
func classOf(size int) (pool *sync.Pool, capacity int) {
	shift := bits.Len(uint(size-1)) - 2
	steps := (size-1)>>shift + 1 // 3 or 4
	return &pools[2*(shift+2-minBits)+steps-4], steps << shift
}

// Get returns an empty slice with room for size bytes, which are not zeroed.
func Get(size int) []byte {
	if size < minSize || size > maxSize {
		return make([]byte, 0, size)
	}
	pool, capacity := classOf(size)
	if b, ok := pool.Get().(*[]byte); ok {
		return *b
	}
	return make([]byte, 0, capacity)
}

// Put takes back a slice, of which no part may be used again.
func Put(b []byte) {
	if Scramble {
		for i := range b {
			b[i] = 0xDB
		}
	}
	if cap(b) < minSize || cap(b) > maxSize {
		return
	}
	if pool, capacity := classOf(cap(b)); capacity == cap(b) {
		pool.Put(new(b[:0]))
	}
}

// Grow returns b's bytes with room for so many more. If they have had to move, it has put b back.
func Grow(b []byte, more int) []byte {
	if cap(b)-len(b) >= more {
		return b
	}
	grown := append(Get(max(len(b)+more, len(b)+len(b)/2)), b...)
	Put(b)
	return grown
}

// Join returns a copy of the parts in one slice.
func Join(parts ...[]byte) []byte {
	b := Get(Size(parts))
	for _, part := range parts {
		b = append(b, part...)
	}
	return b
}

// Size adds up the lengths of the parts.
func Size(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}
