package buffers

import (
	"bytes"
	"runtime"
	"testing"
)

func TestASliceIsLentAgainOnlyForASizeThatFits(t *testing.T) {
	const room = 4 * minSize
	for size, fits := range map[int]bool{room/2 - 1: false, room / 2: true, room: true, room + 1: false} {
		var s shelf
		s.add(make([]byte, 0, room))
		if got := s.take(size); (got != nil) != fits || s.take(size) != nil {
			t.Errorf("for %d bytes it lends %d, or lends twice", size, cap(got))
		}
	}
}

func TestTheOldestSlicesMakeWay(t *testing.T) {
	for size, want := range map[int]int{minSize: maxCount, maxBytes / 4: 4} {
		var s shelf
		s.add(make([]byte, 0, size+1))
		for range want {
			s.add(make([]byte, 0, size))
		}
		if len(s.free) != want || s.bytes != want*size {
			t.Errorf("of %d bytes each it keeps %d, with %d in all", size, len(s.free), s.bytes)
		}
	}
}

func TestAnIdleProcessKeepsNothing(t *testing.T) {
	Put(Get(minSize))
	runtime.GC()
	if current.Value() != nil {
		t.Error("the free slices have outlived a collection")
	}
}

func TestGrowKeepsTheBytes(t *testing.T) {
	Scramble = true
	defer func() { Scramble = false }()
	var b, want []byte
	for i := range 100 {
		part := bytes.Repeat([]byte{byte(i)}, 10*i)
		b = append(Grow(b, len(part)), part...)
		want = append(want, part...)
	}
	if !bytes.Equal(b, want) {
		t.Error("the bytes have changed")
	}
}

func TestOnlyTheLastHolderGivesASliceBack(t *testing.T) {
	Scramble = true
	defer func() { Scramble = false }()
	b := []byte("kept")
	s := Share(b)
	release := s.Keep()
	s.Release()
	if string(b) != "kept" {
		t.Error("it was given back while it had a holder")
	}
	release()
	if string(b) == "kept" {
		t.Error("it was never given back")
	}
}
