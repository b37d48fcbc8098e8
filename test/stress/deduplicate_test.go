package stress

import (
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/test/internal/target"
)

func deduplicating(t *testing.T, args amqp.Table) (*simdisk.Disk, *rig.Rig, *target.Chan) {
	disk := simdisk.New(simdisk.Options{})
	r := rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: 16 << 10})
	ch := confirming(t, r.URL)
	target.Must(t, ch.ExchangeDeclare("once", "x-message-deduplication", true, false, false, false, amqp.Table{"x-cache-size": 9}))
	declare(t, ch, "q", args)
	target.Must(t, ch.QueueBind("q", "", "once", false, nil))
	return disk, r, ch
}

func keyed(key string, size int) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{"x-deduplication-header": key}, Body: body(0, size)}
}

func TestRetryOfWhatWasNotTakenIsNoDuplicate(t *testing.T) {
	disk, r, ch := deduplicating(t, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	expect := func(m amqp.Publishing, taken bool) {
		t.Helper()
		if accepted(t, ch, "once", "", m) != taken {
			t.Fatalf("%v: want taken to be %v", m.Headers, taken)
		}
	}
	disk.SetCapacity(1)
	expect(keyed("full disk", 32<<10), false)
	disk.SetCapacity(0)
	expect(keyed("full disk", 32<<10), true)
	expect(keyed("full queue", 16), false)
	ch.Take("q", true)
	expect(keyed("full queue", 16), true)
	ch.Take("q", true)

	tx := open(t, r.URL)
	target.Must(t, tx.Tx())
	target.Must(t, tx.Publish("once", "", false, false, keyed("rolled back", 16)))
	target.Must(t, tx.TxRollback())
	expect(keyed("rolled back", 16), true)
	ch.Take("q", true)
	expect(keyed("rolled back", 16), true)
	ch.AwaitDepth("q", 0)
}

func TestDuplicateIsConfirmedOnlyAfterItsOriginal(t *testing.T) {
	disk, r, ch := deduplicating(t, nil)
	stall := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stall) })
	defer resume()
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			<-stall
		}
		return nil
	})
	target.Must(t, ch.Publish("once", "", false, false, keyed("a", 16)))
	ch.AwaitDepth("q", 1)
	other := confirming(t, r.URL)
	confirm, err := other.PublishWithDeferredConfirm("once", "", false, false, keyed("a", 16))
	target.Must(t, err)
	other.Inspect("q")
	if confirm.Acked() {
		t.Fatal("the duplicate was confirmed while a power loss could still take the original")
	}
	resume()
	if !target.Confirmed(t, confirm) {
		t.Fatal("the duplicate was nacked")
	}
}

func TestDuplicateIsNackedWhileItsOriginalMayYetBeLost(t *testing.T) {
	_, r, ch := deduplicating(t, nil)
	tx := open(t, r.URL)
	target.Must(t, tx.Tx())
	target.Must(t, tx.Publish("once", "", false, false, keyed("a", 16)))
	tx.Inspect("q") // the publish has been routed
	if accepted(t, ch, "once", "", keyed("a", 16)) {
		t.Fatal("the duplicate was confirmed and dropped, though a rollback could still take the original")
	}
	target.Must(t, tx.TxCommit())
	if !accepted(t, ch, "once", "", keyed("a", 16)) {
		t.Fatal("the duplicate of a stored message was nacked")
	}
	ch.AwaitDepth("q", 1)
}
