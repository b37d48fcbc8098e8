package stress

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestNothingIsConfirmedAfterAFailedSync(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := rig.Start(t, rig.Options{Dirs: disk.Dir})
	ch := confirming(t, r.URL)
	declare(t, ch, "q", nil)
	if !accepted(t, ch, "", "q", message(0, 16, amqp.Persistent)) {
		t.Fatal("a sound broker nacked")
	}
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			return syscall.EIO
		}
		return nil
	})
	for id := 1; id < 4; id++ {
		if accepted(t, ch, "", "q", message(id, 16, amqp.Persistent)) {
			t.Fatalf("message %d was confirmed", id)
		}
		disk.SetHook(nil)
	}
	target.ExpectBodies(t, []amqp.Delivery{ch.Take("q", false)}, string(body(0, 16)))
}

// A batch claims room for each message in each queue, which for a whole round of letters could pass any limit.
func TestWideDeadLetteringGoesInSmallBatches(t *testing.T) {
	const queues, count, segmentSize = 100, 600, 2 << 20
	disk := simdisk.New(simdisk.Options{})
	ch := open(t, rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: segmentSize}).URL)
	for i := range queues {
		_, err := ch.QueueDeclare(fmt.Sprint(i), true, false, false, true, nil)
		target.Must(t, err)
		target.Must(t, ch.QueueBind(fmt.Sprint(i), "", "amq.fanout", true, nil))
	}
	declare(t, ch, "q", amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
	var oversize atomic.Int64
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpAllocate && call.Size > segmentSize {
			oversize.Store(call.Size)
		}
		return nil
	})
	for id := range count {
		target.Must(t, ch.Publish("", "q", false, false, message(id, 16, amqp.Persistent)))
	}
	target.Must(t, target.ReceiveN(t, ch.Subscribe("q", false, nil), count)[count-1].Nack(true, false))
	ch.AwaitDepth("0", count)
	if oversize.Load() > 0 {
		t.Fatalf("one batch took a segment of %d bytes", oversize.Load())
	}
}
