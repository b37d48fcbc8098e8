package check

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestFaultsAreNamed(t *testing.T) {
	type delivery struct {
		consumer int
		stream   uint32
		seq      uint64
	}
	// Streams 5 and 6 belong to the queue, and two messages were sent on each.
	for name, tc := range map[string]struct {
		got       []delivery
		unordered bool
		want      string
	}{
		"in order":              {got: []delivery{{0, 5, 0}, {0, 5, 1}, {0, 6, 0}, {0, 6, 1}}},
		"streams overtake":      {got: []delivery{{0, 6, 0}, {0, 5, 0}, {0, 6, 1}, {0, 5, 1}}},
		"consumers overtake":    {got: []delivery{{1, 5, 1}, {0, 5, 0}, {0, 6, 1}, {1, 6, 0}}},
		"no order is owed":      {got: []delivery{{0, 5, 1}, {0, 5, 0}, {0, 6, 1}, {0, 6, 0}}, unordered: true},
		"swapped":               {got: []delivery{{0, 5, 1}, {0, 5, 0}}, want: "out of order: message 0 of stream 5 came after 1"},
		"repeated":              {got: []delivery{{0, 5, 0}, {0, 5, 0}}, want: "duplicate"},
		"repeated to another":   {got: []delivery{{0, 5, 1}, {1, 5, 1}}, want: "duplicate"},
		"repeated in any order": {got: []delivery{{0, 5, 0}, {0, 5, 0}}, unordered: true, want: "duplicate"},
		"first lost":            {got: []delivery{{0, 5, 1}, {0, 6, 0}, {0, 6, 1}}, want: "stream 5 delivered 1 of 2, and the first missing is number 0"},
		"last lost":             {got: []delivery{{0, 5, 0}, {0, 5, 1}, {0, 6, 0}}, want: "stream 6 delivered 1 of 2, and the first missing is number 1"},
		"all lost":              {want: "lost"},
		"replaced":              {got: []delivery{{0, 5, 0}, {0, 5, 2}, {0, 6, 0}, {0, 6, 1}}, want: "lost"},
		"never sent":            {got: []delivery{{0, 5, 0}, {0, 5, 1}, {0, 5, 9}}, want: "extra"},
		"stream below":          {got: []delivery{{0, 4, 0}}, want: "foreign"},
		"stream above":          {got: []delivery{{0, 7, 0}}, want: "foreign"},
		"garbled":               {got: []delivery{{0, 5, 1 << 39}}, want: "too far ahead"},
	} {
		t.Run(name, func(t *testing.T) {
			ledger := NewLedger(5, 2)
			readers := []*Reader{ledger.Reader(!tc.unordered), ledger.Reader(!tc.unordered)}
			var err error
			for i := 0; i < len(tc.got) && err == nil; i++ {
				err = readers[tc.got[i].consumer].Record(tc.got[i].stream, tc.got[i].seq)
			}
			if err == nil {
				err = ledger.Verify(func(uint32) uint64 { return 2 })
			}
			if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}

func TestSetAgreesWithMap(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set Set
		var floor uint64
		model, reach := map[uint64]bool{}, 2+random.Uint64N(200)
		for range 3000 {
			n := max(floor+random.Uint64N(reach), 1) - 1
			if random.IntN(300) == 0 {
				set.AddThrough(n)
				for i := floor; i <= n; i++ {
					model[i] = true
				}
			} else if err := set.Add(n); (err != nil) != model[n] {
				t.Fatalf("seed %d: Add(%d) = %v, but present is %v", seed, n, err, model[n])
			}
			model[n] = true
			for model[floor] {
				floor++
			}
			if set.Floor() != floor || set.Len() != uint64(len(model)) {
				t.Fatalf("seed %d: floor %d and length %d, want %d and %d", seed, set.Floor(), set.Len(), floor, len(model))
			}
		}
	}
}

func TestStampRoundTrip(t *testing.T) {
	for _, want := range []Stamp{{}, {1, 2, 3}, {1<<24 - 1, 1<<seqBits - 1, -1}} {
		body := make([]byte, StampSize)
		want.Put(body)
		if got := ReadStamp(body); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
