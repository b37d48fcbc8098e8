package index

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestWheelAgreesWithModel(t *testing.T) {
	const turn = wheelSlots * WheelTick
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 0))
		distance := func() int64 { return rng.Int64N([]int64{30, 2000, 3 * turn}[rng.IntN(3)]) }
		var w Wheel[int]
		var timers [40]Timer[int]
		set, now := map[int]int64{}, int64(1e12)
		w.Advance(now, nil)
		for range 1000 {
			switch i := rng.IntN(len(timers)); rng.IntN(8) {
			case 0:
				w.Stop(&timers[i])
				delete(set, i)
			case 1:
				next := w.Next(now + 2*turn)
				now += distance()
				for _, i := range w.Advance(now, nil) {
					if at, ok := set[i]; !ok || at > now || at < next-WheelTick {
						t.Fatalf("seed %d: the timer for %d fired at %d, and Next was %d", seed, at, now, next)
					}
					delete(set, i)
				}
				for _, at := range set {
					if at <= now-WheelTick {
						t.Fatalf("seed %d: the timer for %d has not fired at %d", seed, at, now)
					}
				}
			default:
				at := []int64{now + distance(), now + distance(), now - distance(), math.MaxInt64}[rng.IntN(4)]
				timers[i].Value, set[i] = i, max(at, now)
				w.Set(&timers[i], at)
			}
			if w.count != len(set) {
				t.Fatalf("seed %d: %d timers, want %d", seed, w.count, len(set))
			}
		}
	}
}

func BenchmarkWheelSet(b *testing.B) {
	var w Wheel[int]
	timers := make([]Timer[int], 100_000)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		w.Set(&timers[i%len(timers)], int64(i))
	}
}
