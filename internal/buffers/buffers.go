// Package buffers lends large byte slices by size, so that a stream of batches leaves nothing to zero or collect.
//
// Giving a slice back is never required: one that is kept, or whose last use is hard to tell, is collected like any other.
package buffers

import (
	"slices"
	"sync"
	"weak"
)

const (
	// A slice of less than minSize is cheap to allocate.
	minSize = 4 << 10
	// These bound what is kept. A sync.Pool would keep the peak of each size, and the collector would then let the heap grow by as much again.
	maxBytes, maxCount = 12 << 20, 256
)

// shelf is the slices that are free, with the one that is likeliest to be in the processor's cache last.
type shelf struct {
	free  [][]byte
	bytes int
}

var (
	mu sync.Mutex
	// current is weak, so that an idle process keeps nothing.
	current weak.Pointer[shelf]
)

// Scramble makes Put overwrite every slice, so that a test notices a later use. It is set before any other call.
var Scramble bool

// Get returns an empty slice with room for size bytes, which are not zeroed.
func Get(size int) []byte {
	if size < minSize || size > maxBytes {
		return make([]byte, 0, size)
	}
	mu.Lock()
	b := currentShelf().take(size)
	mu.Unlock()
	if b == nil {
		return make([]byte, 0, size+size/8) // so that it fits the next batch too
	}
	return b
}

// Put takes back a slice, of which no part may be used again.
func Put(b []byte) {
	if Scramble {
		for i := range b {
			b[i] = 0xDB
		}
	}
	if cap(b) < minSize || cap(b) > maxBytes {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	currentShelf().add(b[:0])
}

// currentShelf needs mu.
func currentShelf() *shelf {
	s := current.Value()
	if s == nil {
		s = new(shelf)
		current = weak.Make(s)
	}
	return s
}

// take returns nil if no slice has the room without wasting over half of itself.
func (s *shelf) take(size int) []byte {
	for i, b := range slices.Backward(s.free) {
		if size <= cap(b) && cap(b) <= 2*size {
			s.remove(i)
			return b
		}
	}
	return nil
}

func (s *shelf) add(b []byte) {
	s.free = append(s.free, b)
	s.bytes += cap(b)
	for s.bytes > maxBytes || len(s.free) > maxCount {
		s.remove(0)
	}
}

func (s *shelf) remove(i int) {
	s.bytes -= cap(s.free[i])
	s.free = slices.Delete(s.free, i, i+1)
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
