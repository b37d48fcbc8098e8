package buffers

import (
	"bytes"
	"sync"
	"testing"
)

func TestEachPoolHasOneCapacity(t *testing.T) {
	capacities := map[*sync.Pool]int{}
	for step := minSize; step <= maxSize; step += minSize / 2 {
		for _, size := range []int{max(step-1, minSize), step, min(step+1, maxSize)} {
			pool, capacity := classOf(size)
			if known := capacities[pool]; capacity < size || 2*capacity > 3*size || known != 0 && known != capacity {
				t.Fatalf("%d bytes get %d, from a pool of %d", size, capacity, known)
			}
			capacities[pool] = capacity
		}
	}
	if len(capacities) != len(pools) {
		t.Errorf("%d of %d pools are used", len(capacities), len(pools))
	}
}

func TestGetHasRoomWhateverWasPut(t *testing.T) {
	for _, size := range []int{0, minSize - 1, minSize, minSize + 1, maxSize, maxSize + 1} {
		Put(make([]byte, max(size-1, 0)))
		Put(make([]byte, size))
		if b := Get(size); len(b) != 0 || cap(b) < size {
			t.Errorf("Get(%d) has %d bytes and room for %d", size, len(b), cap(b))
		}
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
