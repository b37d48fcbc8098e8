package router

import (
	"bytes"
	"math/bits"
)

// A position in a topic key is the offset at which a word starts, or endOf(key)
// once no word is left. That is one past len(key), where an empty word can start.
func endOf(key []byte) int { return len(key) + 1 }

// wordAt returns the word at a position, and the position after it.
func wordAt(key []byte, at int) (word []byte, next int) {
	end := at
	for end < len(key) && key[end] != '.' { // words are too short for IndexByte to pay
		end++
	}
	return key[at:end], end + 1
}

// hasWord reports whether word is the word at a position.
func hasWord(key []byte, at int, word string) bool {
	end := at + len(word)
	return (end == len(key) || end < len(key) && key[end] == '.') && string(key[at:end]) == word
}

// positions is a set of positions in one key, a bit for each.
type positions []uint64

// positionRoom is stack space for the positions of a key of up to 255 bytes.
type positionRoom [256/64 + 1]uint64

// emptySet returns a set for key, which replaces any earlier set in the room.
func (r *positionRoom) emptySet(key []byte) positions {
	size := endOf(key)/64 + 1
	if size > len(r) {
		return make(positions, size)
	}
	*r = positionRoom{}
	return r[:size]
}

func (p positions) add(at int) { p[at>>6] |= 1 << (at & 63) }

// remove reports whether at was in the set.
func (p positions) remove(at int) bool {
	before := p[at>>6]
	p[at>>6] &^= 1 << (at & 63)
	return p[at>>6] != before
}

// next returns the least position that is not below from, or -1.
func (p positions) next(from int) int {
	for ; from>>6 < len(p); from = (from | 63) + 1 {
		if rest := p[from>>6] >> (from & 63); rest != 0 {
			return from + bits.TrailingZeros64(rest)
		}
	}
	return -1
}

// stepOver removes each position from first on at which key has word, and adds
// the position that follows it to after. first must be in the set.
func (p positions) stepOver(word, key []byte, first int, after positions) {
	for at := first; at >= 0; at = p.next(at + 1) {
		if other, next := wordAt(key, at); bytes.Equal(other, word) {
			p.remove(at)
			after.add(next)
		}
	}
}
