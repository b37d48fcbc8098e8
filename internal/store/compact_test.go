package store

import (
	"testing"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/simdisk"
)

func TestSparseSegmentsAreNotPackedJustBeforeTheyExpire(t *testing.T) {
	for deadline, wantPacked := range map[int64]bool{dueMargin / 2: false, 10 * dueMargin: true} {
		disk := simdisk.New(simdisk.Options{})
		r := start(t, disk)
		for n := range 3 * testSegment / r.bodySize {
			b := r.NewBatch()
			ref := b.Add(&message.Message{Body: r.body(n)}, true, 1)
			must(t, b.Begin())
			r.orders.Lock()
			seq := b.Append(r.orders, ref, 0, uint32(r.bodySize), deadline, 0)
			b.Log(r.orders)
			if n%4 != 0 {
				r.orders.Settle(seq, uint32(r.bodySize))
			}
			r.orders.Flush()
			r.orders.Unlock()
			b.Commit()
		}
		must(t, r.Sync())
		for now := int64(1000); now <= 3000; now += 1000 {
			r.tick(now)
		}
		if packed := len(filesEnding(disk, ".pack")) > 0; packed != wantPacked {
			t.Errorf("deadline %d: packed is %v, want %v", deadline, packed, wantPacked)
		}
		r.stop()
	}
}

func TestARemnantIsGivenTimeToGoBeforeItsSegmentIsPacked(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	opts := simOptions(disk)
	opts.SegmentSize = 2 << 20
	r := startWith(t, opts)
	defer r.stop()
	r.publish([]int{0}, 1, r.audit)
	r.bodySize = opts.SegmentSize - 100<<10
	r.publish([]int{1, 2}, 1) // which no queue keeps
	for _, now := range []int64{1000, 2000, 1000 + remnantGrace, 2000 + remnantGrace} {
		r.tick(now)
		if packed := len(filesEnding(disk, ".pack")) > 0; packed != (now >= 1000+remnantGrace) {
			t.Errorf("at %d, packed is %v", now, packed)
		}
	}
}
