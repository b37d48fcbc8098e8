package router

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/frame"
)

// maxWeight is far above any useful ratio between destinations.
const maxWeight = 1_000_000

// consistentHash is weighted rendezvous hashing: each destination draws a number
// from its name and the key, and the best draw, scaled by weight, wins. So a key
// moves only to a destination that arrives or from one that leaves. A ring would
// route in logarithmic time, but spreads keys less evenly and must be re-sorted
// by every Bind.
//
// A destination bound with several weights draws the same number for each, so
// only its greatest weight can win.
type consistentHash[D comparable] struct {
	byWeight indexedMap[int, multiset[candidate[D]]]
}

type candidate[D comparable] struct {
	dest D
	seed uint64 // the hash of its name
}

func newCandidate[D comparable](dest D) candidate[D] {
	switch any(dest).(type) {
	case fmt.Stringer, string, int, uint32, uint64:
		return candidate[D]{dest, xxhash.Sum64String(fmt.Sprint(dest))}
	}
	panic(fmt.Sprintf("router: a consistent-hash destination needs a String method, and %T has none", dest))
}

func (t *consistentHash[D]) Bind(dest D, key string, _ frame.Table) {
	weight, _ := parseWeight(key) // CheckBinding has accepted it
	c := newCandidate(dest)
	t.byWeight.obtain(weight).value.add(c)
}

func (t *consistentHash[D]) Unbind(dest D, key string, _ frame.Table) {
	weight, _ := parseWeight(key)
	group := t.byWeight.byKey.m[weight]
	group.value.remove(newCandidate(dest))
	if group.value.empty() {
		t.byWeight.remove(group)
	}
}

func (t *consistentHash[D]) Route(dst []D, key []byte, _ frame.Table) []D {
	groups := t.byWeight.entries
	if len(groups) == 0 {
		return dst
	}
	hash := xxhash.Sum64(key)
	if len(groups) == 1 {
		winner, _ := bestDraw(groups[0].value.items, hash)
		return append(dst, winner)
	}
	var winner D
	best := math.Inf(-1)
	for _, group := range groups {
		dest, draw := bestDraw(group.value.items, hash)
		uniform := (float64(draw>>12) + 0.5) / (1 << 52) // strictly between 0 and 1
		if score := math.Log(uniform) / float64(group.key); score > best {
			winner, best = dest, score
		}
	}
	return append(dst, winner)
}

// bestDraw finds the winner among equal weights, which needs no logarithm.
func bestDraw[D comparable](candidates []candidate[D], hash uint64) (dest D, best uint64) {
	winner := 0
	for i := range candidates {
		if draw := mix(hash ^ candidates[i].seed); draw > best {
			winner, best = i, draw
		}
	}
	return candidates[winner].dest, best
}

// mix is SplitMix64's finaliser. It is a bijection, so distinct seeds never tie.
// Changing it would move keys between queues across an upgrade.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

func parseWeight(key string) (int, error) {
	weight, err := strconv.Atoi(key) // saturates when out of range
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return 0, refusal("The binding key must be an integer: " + formatText(key))
	case weight < 1:
		return 0, refusal("The binding key must be greater than 0")
	case weight > maxWeight:
		return 0, refusal("The binding key must not be greater than " + strconv.Itoa(maxWeight))
	}
	return weight, nil
}
