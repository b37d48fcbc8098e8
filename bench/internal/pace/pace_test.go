package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPublishersTakeTurns(t *testing.T) {
	for _, tc := range []struct {
		index int
		n     uint64
		want  time.Duration
	}{{0, 0, 0}, {1, 0, time.Millisecond}, {0, 1, 4 * time.Millisecond}, {3, 250, 1003 * time.Millisecond}} {
		s := Schedule{Start: time.Hour, Rate: 1000, Publishers: 4, Index: tc.index}
		if got := s.At(tc.n) - s.Start; got != tc.want {
			t.Errorf("publisher %d sends message %d at %v, want %v", tc.index, tc.n, got, tc.want)
		}
	}
}

func TestDueChangesExactlyAtEachSendTime(t *testing.T) {
	for _, rate := range []int{1, 3, 7919, 100_000, 1e9} {
		for _, publishers := range []int{1, 7} {
			s := Schedule{Start: time.Minute, Rate: rate, Publishers: publishers, Index: publishers / 2}
			for _, n := range []uint64{0, 1, 2, 999, uint64(rate) * 86_400} {
				if before, at := s.Due(s.At(n)-1), s.Due(s.At(n)); before != n || at != n+1 {
					t.Errorf("%+v: due goes from %d to %d at message %d", s, before, at, n)
				}
			}
		}
	}
}

func TestGateWaitsForWholeMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewGate(5, 10)
		if first, second := gate.Take(3), gate.Take(3); first != 3 || second != 2 {
			t.Fatalf("took %d then %d, want 3 then 2", first, second)
		}
		taken := make(chan int, 3)
		for range 3 {
			go func() { taken <- gate.Take(1) }()
		}
		for _, step := range []struct{ give, through int }{{9, 0}, {11, 2}} {
			synctest.Wait()
			gate.Give(step.give)
			synctest.Wait()
			if len(taken) != step.through {
				t.Fatalf("%d takers passed, want %d", len(taken), step.through)
			}
		}
		gate.Close()
		if a, b, c := <-taken, <-taken, <-taken; a != 1 || b != 1 || c != 0 {
			t.Errorf("took %d, %d and %d, want 1, 1 and 0", a, b, c)
		}
	})
}

func TestTimerNeverWakesEarly(t *testing.T) {
	timer, err := NewTimer()
	if err != nil {
		t.Fatal(err)
	}
	defer timer.Close()
	for _, d := range []time.Duration{-1, 0, 10 * time.Microsecond, 50 * time.Microsecond, 2 * time.Millisecond} {
		began := time.Now()
		if err := timer.Sleep(d); err != nil || time.Since(began) < d {
			t.Errorf("Sleep(%v) = %v after %v", d, err, time.Since(began))
		}
	}
}
