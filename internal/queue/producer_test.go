package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func known(p Progress, upTo int64) (values []int64) {
	for value := range upTo + 1 {
		if p.Has(value) {
			values = append(values, value)
		}
	}
	return values
}

func TestARefusalCastsNoDoubtOnWhatWasStored(t *testing.T) {
	var p Progress
	for _, step := range []struct {
		Number
		refused bool
		want    []int64
	}{
		{Number{Value: 2}, false, []int64{1, 2}},
		{Number{Value: 4}, true, []int64{1, 2}},
		{Number{Value: 6}, false, []int64{1, 2, 5, 6}},
		{Number{Value: 4}, false, []int64{1, 2, 4, 5, 6}},
		{Number{Value: 9, Unsent: 8}, false, []int64{1, 2, 4, 5, 6, 9}},
		{Number{Value: 10, Unsent: 9}, false, []int64{1, 2, 4, 5, 6, 9, 10}},
	} {
		p.Add(step.Number, step.refused)
		if got := known(p, 12); !slices.Equal(got, step.want) {
			t.Fatalf("after %+v the queue has %v, not %v", step.Number, got, step.want)
		}
	}
}

func TestCopiesAreKnownInAnyOrderAndBelowTheirFloor(t *testing.T) {
	const count = 300
	random := rand.New(rand.NewPCG(1, 2))
	var p Progress
	stored, floor := map[int64]bool{}, int64(1)
	for range 1000 {
		floor += random.Int64N(5) / 4
		n, refused := Number{Value: floor + random.Int64N(40), Floor: floor}, random.IntN(3) == 0
		before, was := p, known(p, count)
		p = p.Clone()
		p.Add(n, refused)
		stored[n.Value] = stored[n.Value] || !refused
		decoded := Progress{Stored: p.Stored}
		if !decoded.Others.Decode(p.Others.AppendTo(nil)) || !slices.Equal(known(before, count), was) {
			t.Fatalf("%+v does not decode, or has changed its original", p)
		}
		for value := int64(1); value <= count; value++ {
			if want := value < floor || stored[value]; decoded.Has(value) != want {
				t.Fatalf("with a floor of %d, %+v has %d: %t", floor, p, value, !want)
			}
		}
	}
}

func TestProgressForgetsItsLowestRangesFirst(t *testing.T) {
	var p Progress
	for value := int64(2); value <= 2*(maxCopyRanges+1); value += 2 {
		p.Add(Number{Value: value, Floor: 1}, false)
	}
	if len(p.Others) != maxCopyRanges || p.Has(2) || p.Has(3) || !p.Has(4) {
		t.Errorf("it has %d ranges, from %v on", len(p.Others), p.Others[0])
	}
}

func TestTheFloorIsTheLowestLetterThatIsNotFinished(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var numbers letterNumbers
	var open []int64
	for range 5000 {
		if len(open) == 0 || random.IntN(2) == 0 {
			numbers.begin(numbers.last + 1 + random.Int64N(100)/90*70) // a new leader's have gaps
			open = append(open, numbers.last)
		} else {
			i := random.IntN(len(open))
			numbers.finish(open[i])
			open = slices.Delete(open, i, i+1)
		}
		if len(open) > 0 && numbers.floor() != open[0] {
			t.Fatalf("the floor is %d, and %v are open", numbers.floor(), open)
		}
	}
}
