package router

import (
	"slices"
	"strings"

	"github.com/leveretmq/leveret/frame"
)

// topic is a trie with one edge for each word of a pattern.
//
// Route enters each node at most once, so it takes time within nodes × key
// length whatever the patterns are. Above the first # of a pattern, a node can
// match the key at only one position. Below it, the walk carries the set of all
// positions at once, where backtracking would be exponential.
//
// There is no cache of results: it would need a lock, and keys that hold ids
// never repeat.
type topic[D comparable] struct{ root node[D] }

type node[D comparable] struct {
	star, hash *node[D]
	literals   shrinkingMap[string, *node[D]]
	dests      multiset[D] // of the patterns that end here

	// Most nodes have one literal edge. Repeating it here spares Route the map.
	sole     *node[D]
	soleWord string
	// initials spares it the map for most words that have no edge, such as ids. It may keep those of removed edges.
	initials initials
}

// initials is a set of the first bytes of words, which may also hold others.
type initials [2]uint64

func (s *initials) add(first byte)      { s[first>>6&1] |= 1 << (first & 63) }
func (s *initials) has(first byte) bool { return s[first>>6&1]&(1<<(first&63)) != 0 }

func (t *topic[D]) Bind(dest D, key string, _ frame.Table) {
	n := &t.root
	for _, word := range patternWords(key) {
		child := n.child(word)
		if child == nil {
			child = new(node[D])
			n.setChild(word, child)
		}
		n = child
	}
	n.dests.add(dest)
}

func (t *topic[D]) Unbind(dest D, key string, _ frame.Table) {
	t.root.unbind(dest, patternWords(key))
}

func (t *topic[D]) Route(dst []D, key []byte, _ frame.Table) []D {
	if len(key) == 0 {
		return t.root.match(dst, key, endOf(key))
	}
	return t.root.match(dst, key, 0)
}

// patternWords splits a binding's key, reducing each run of # to one.
func patternWords(key string) []string {
	if key == "" {
		return nil
	}
	return slices.CompactFunc(strings.Split(key, "."), func(a, b string) bool { return a == "#" && b == "#" })
}

func (n *node[D]) child(word string) *node[D] {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.literals.m[word]
}

// setChild adds an edge, or removes it if child is nil.
func (n *node[D]) setChild(word string, child *node[D]) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case child == nil:
		n.literals.remove(word)
	default:
		n.literals.put(word, child)
		if word != "" {
			n.initials.add(word[0])
		}
	}
	if n.literals.m == nil {
		n.initials = initials{}
	}
	n.sole, n.soleWord = nil, ""
	if len(n.literals.m) == 1 {
		for word, child := range n.literals.m {
			n.sole, n.soleWord = child, word
		}
	}
}

func (n *node[D]) leaf() bool { return n.star == nil && n.hash == nil && n.literals.m == nil }

func (n *node[D]) unbind(dest D, words []string) {
	if len(words) == 0 {
		n.dests.remove(dest)
		return
	}
	child := n.child(words[0])
	child.unbind(dest, words[1:])
	if child.leaf() && child.dests.empty() {
		n.setChild(words[0], nil)
	}
}

// match appends the destinations at and below n, whose pattern has matched the
// words of key before position at.
func (n *node[D]) match(dst []D, key []byte, at int) []D {
	for n != nil {
		if n.hash != nil {
			dst = n.hash.matchFrom(dst, key, at)
		}
		if at == endOf(key) {
			return n.dests.appendTo(dst)
		}
		var literal *node[D]
		var next int
		if n.sole != nil && hasWord(key, at, n.soleWord) {
			literal, next = n.sole, at+len(n.soleWord)+1
		} else {
			var word []byte
			word, next = wordAt(key, at)
			if len(n.literals.m) > 1 && (len(word) == 0 || n.initials.has(word[0])) {
				literal = n.literals.m[string(word)]
			}
		}
		if literal == nil {
			n, at = n.star, next
			continue
		}
		if n.star != nil {
			dst = n.star.match(dst, key, next)
		}
		n, at = literal, next
	}
	return dst
}

// matchFrom is match for a # node, which holds at every position from first on.
func (n *node[D]) matchFrom(dst []D, key []byte, first int) []D {
	if n.leaf() {
		return n.dests.appendTo(dst)
	}
	var room positionRoom
	all := room.emptySet(key)
	for at := first; at != endOf(key); _, at = wordAt(key, at) {
		all.add(at)
	}
	all.add(endOf(key))
	return n.matchSet(dst, key, all)
}

// matchSet is match for a set of positions that is not empty. It consumes the set.
func (n *node[D]) matchSet(dst []D, key []byte, set positions) []D {
	first := set.next(0)
	if n.hash != nil {
		dst = n.hash.matchFrom(dst, key, first)
	}
	if set.remove(endOf(key)) {
		dst = n.dests.appendTo(dst)
	}
	if first == endOf(key) {
		return dst
	}
	var room positionRoom
	if n.star != nil {
		after := room.emptySet(key)
		for at := first; at >= 0; at = set.next(at + 1) {
			_, next := wordAt(key, at)
			after.add(next)
		}
		dst = n.star.matchSet(dst, key, after)
	}
	for at := first; at >= 0 && n.literals.m != nil; at = set.next(at + 1) {
		word, _ := wordAt(key, at)
		if literal := n.literals.m[string(word)]; literal != nil {
			after := room.emptySet(key)
			set.stepOver(word, key, at, after)
			dst = literal.matchSet(dst, key, after)
		}
	}
	return dst
}
