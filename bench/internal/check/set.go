package check

import (
	"errors"
	"math/bits"
)

// maxGap bounds a Set's memory, to 128 MiB, against a garbled number.
const maxGap = 1 << 30

var (
	errDuplicate = errors.New("duplicate")
	errFarAhead  = errors.New("too far ahead of the others to be genuine")
)

// Set holds numbers that arrive roughly in order, counting from zero. It costs a
// bit for each number between the lowest missing and the highest present.
type Set struct {
	floor uint64
	above []uint64 // a bitmap that starts at floor rounded down to 64; empty if there is no gap
	early uint64   // how many members lie above floor
}

// Floor returns the lowest number that is missing.
func (s *Set) Floor() uint64 { return s.floor }

// Len returns the number of members.
func (s *Set) Len() uint64 { return s.floor + s.early }

// Add adds n, and fails if it is already there.
func (s *Set) Add(n uint64) error {
	if n == s.floor && s.early == 0 {
		s.floor++
		return nil
	}
	return s.addAcrossGap(n)
}

// AddThrough adds n and every number below it.
func (s *Set) AddThrough(n uint64) {
	for s.early > 0 && s.floor <= n {
		_ = s.Add(s.floor) // the floor is never a member
	}
	s.floor = max(s.floor, n+1)
}

func (s *Set) addAcrossGap(n uint64) error {
	if n < s.floor {
		return errDuplicate
	}
	if n-s.floor > maxGap {
		return errFarAhead
	}
	word, bit := int(n/64-s.floor/64), uint64(1)<<(n%64)
	for word >= len(s.above) {
		s.above = append(s.above, 0)
	}
	if s.above[word]&bit != 0 {
		return errDuplicate
	}
	s.above[word] |= bit
	s.early++
	s.raiseFloor()
	return nil
}

func (s *Set) raiseFloor() {
	for s.early > 0 {
		run := uint64(bits.TrailingZeros64(^(s.above[0] >> (s.floor % 64))))
		if run == 0 {
			return
		}
		s.floor += run
		s.early -= run
		if s.floor%64 == 0 && s.early > 0 {
			s.above = s.above[1:]
		}
	}
	s.above = s.above[:0]
}
