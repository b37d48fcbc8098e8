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
