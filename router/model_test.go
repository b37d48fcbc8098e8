package router

import (
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/frame"
)

var allKinds = []Kind{Direct, Fanout, Topic, Headers, ConsistentHash}

type binding struct {
	dest      int
	key, args string
}

// table builds a table from alternating names and values.
func table(fields ...any) (t frame.Table) {
	for pair := range slices.Chunk(fields, 2) {
		t = frame.AppendField(t, pair[0].(string), pair[1].(frame.Value))
	}
	return t
}

func raw(kind byte, data string) frame.Value { return frame.Value{Kind: kind, Data: []byte(data)} }

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func randomKey(rng *rand.Rand) string {
	words := make([]string, rng.IntN(6))
	for i := range words {
		words[i] = pick(rng, "a", "a", "a", "b", "b", "", "*", "*", "#", "#", "a*", strings.Repeat("w", 40))
	}
	return strings.Join(words, ".")
}

func randomHeaders(rng *rand.Rand) (t frame.Table) {
	for range rng.IntN(4) {
		t = frame.AppendField(t, pick(rng, "a", "b", "c", "x-a", "x"), pick(rng,
			frame.Long(1), frame.Int32(1), frame.Long(1000), frame.Timestamp(1), frame.Double(1),
			frame.String("1"), raw('x', "1"), frame.Bool(true), frame.Void()))
	}
	return t
}

func randomBinding(rng *rand.Rand, kind Kind) binding {
	b := binding{dest: rng.IntN(40), key: randomKey(rng)}
	if kind == ConsistentHash {
		b.key = strconv.Itoa(1 + rng.IntN(3))
	}
	args := randomHeaders(rng)
	if mode := pick(rng, "", "all", "any", "all-with-x", "any-with-x"); mode != "" {
		args = args.With("x-match", frame.String(mode))
	}
	b.args = string(args)
	return b
}

func splitWords(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func naiveTopic(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return naiveTopic(pattern[1:], key) || len(key) > 0 && naiveTopic(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && naiveTopic(pattern[1:], key[1:])
}

// naiveValue turns the values of randomHeaders into comparable Go values.
func naiveValue(v frame.Value, timestampScale int64) any {
	switch v.Kind {
	case 'l', 'I':
		return new(big.Int).SetBytes(v.Data).Int64()
	case 'T':
		return new(big.Int).SetBytes(v.Data).Int64() * timestampScale
	case 'S', 'x':
		return string(v.Data)
	}
	return [2]string{v.TypeName(), string(v.Data)}
}

func naiveHeaders(args, headers frame.Table) bool {
	present := map[string]any{}
	for name, v := range headers.All() {
		present[string(name)] = naiveValue(v, 1000)
	}
	modeValue, _ := args.Get("x-match")
	mode := string(modeValue.Data)
	var results []bool
	for name, v := range args.Without("x-match").All() {
		if strings.HasSuffix(mode, "-with-x") || !strings.HasPrefix(string(name), "x-") {
			got, ok := present[string(name)]
			results = append(results, ok && (v.Kind == 'V' || got == naiveValue(v, 1)))
		}
	}
	if strings.HasPrefix(mode, "any") {
		return slices.Contains(results, true)
	}
	return !slices.Contains(results, false)
}

// naiveRoute counts each destination's matching bindings.
func naiveRoute(kind Kind, bound []binding, key string, headers frame.Table) map[int]int {
	if kind == ConsistentHash {
		return naiveConsistentHash(bound, key)
	}
	matches := map[int]int{}
	for _, b := range bound {
		if kind == Fanout || kind == Direct && b.key == key ||
			kind == Topic && naiveTopic(splitWords(b.key), splitWords(key)) ||
			kind == Headers && naiveHeaders(frame.Table(b.args), headers) {
			matches[b.dest]++
		}
	}
	return matches
}

// naiveConsistentHash asks a table with no history, in which each destination
// is bound once, in order, with its greatest weight.
func naiveConsistentHash(bound []binding, key string) map[int]int {
	var weights [40]string
	for _, b := range bound {
		weights[b.dest] = max(weights[b.dest], b.key)
	}
	fresh := New[int](ConsistentHash)
	for dest, weight := range weights {
		if weight != "" {
			fresh.Bind(dest, weight, nil)
		}
	}
	return tally(fresh.Route(nil, []byte(key), nil))
}

func tally(dests []int) map[int]int {
	counts := map[int]int{}
	for _, dest := range dests {
		counts[dest]++
	}
	return counts
}

func checkRoute(t *testing.T, kind Kind, subject Table[int], bound []binding, key string, headers frame.Table) {
	t.Helper()
	const earlier = -1
	routed := subject.Route([]int{earlier}, []byte(key), headers)
	got, want := tally(routed[1:]), naiveRoute(kind, bound, key, headers)
	ok := routed[0] == earlier && len(got) == len(want)
	for dest, times := range got {
		ok = ok && times <= want[dest]
	}
	if !ok {
		t.Fatalf("key %q, headers %q: got %v, want %v with bindings %#v", key, headers, routed, want, bound)
	}
}

// Each run grows a table, shrinks it to nothing, and routes after every change.
func TestAgainstNaiveModel(t *testing.T) {
	for _, kind := range allKinds {
		t.Run(kind.String(), func(t *testing.T) {
			for seed := range uint64(8) {
				rng := rand.New(rand.NewPCG(seed, uint64(kind)))
				subject := New[int](kind)
				var bound []binding
				for step := 0; step < 200 || len(bound) > 0; step++ {
					if growing := step < 200; len(bound) > 0 && growing == (rng.IntN(4) == 0) {
						i := rng.IntN(len(bound))
						subject.Unbind(bound[i].dest, bound[i].key, frame.Table(bound[i].args))
						bound = slices.Delete(bound, i, i+1)
					} else if b := randomBinding(rng, kind); !slices.Contains(bound, b) {
						subject.Bind(b.dest, b.key, frame.Table(b.args))
						bound = append(bound, b)
					}
					checkRoute(t, kind, subject, bound, randomKey(rng), randomHeaders(rng))
				}
				if !reflect.DeepEqual(subject, New[int](kind)) {
					t.Fatalf("seed %d: unbinding everything left %+v", seed, subject)
				}
			}
		})
	}
}
