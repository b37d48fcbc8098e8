package stress

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/rig"
	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
	"github.com/leveretmq/leveret/test/internal/target"
)

const smallDisk, pageOfBody = 3 << 20, 4096

func accepted(t *testing.T, ch *target.Chan, exchange, key string, m amqp.Publishing) bool {
	t.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	target.Must(t, err)
	return target.Confirmed(t, confirm)
}

func confirming(t *testing.T, url string) *target.Chan {
	ch := open(t, url)
	target.Must(t, ch.Confirm(false))
	return ch
}

// fill publishes until the first nack, and returns how many were confirmed.
func fill(t *testing.T, ch *target.Chan, queue string, mode uint8) (count int) {
	t.Helper()
	for accepted(t, ch, "", queue, message(count, pageOfBody, mode)) {
		count++
		if count*pageOfBody > smallDisk {
			t.Fatalf("%s was confirmed more than there is room for", queue)
		}
	}
	return count
}

// runOutOfDisk has no alarm to hold publishers back, as when another program fills the disk.
func runOutOfDisk(t *testing.T, dirs func(string) segment.FS) {
	r := rig.Start(t, rig.Options{Dirs: dirs})
	ch := confirming(t, r.URL)
	declare(t, ch, "durable", nil)
	declare(t, ch, "scratch", nil)
	ch.Send("", "scratch", message(0, pageOfBody, amqp.Transient))
	target.Must(t, ch.Take("scratch", false).Ack(false))
	durable, scratch := fill(t, ch, "durable", amqp.Persistent), fill(t, ch, "scratch", amqp.Transient)
	ballast, err := dirs("other").Create("ballast")
	target.Must(t, err)
	for size := int64(4096); ballast.Allocate(size) == nil; {
		size += 4096
	}
	target.Must(t, ballast.Close())
	for i := range 40 { // more than the catalog's files have room for
		declare(t, ch, fmt.Sprint(strings.Repeat("q", 200), i), nil)
	}
	consume(t, r.URL, "scratch", scratch, pageOfBody)
	target.Must(t, r.Stop())

	r = rig.Start(t, rig.Options{Dirs: dirs})
	consume(t, r.URL, "durable", durable, pageOfBody)
	ch = confirming(t, r.URL)
	target.Eventually(t, "the space to come back", func() bool {
		return !r.DiskFull() && accepted(t, ch, "", "durable", message(0, smallDisk/6, amqp.Persistent))
	})
	target.Must(t, r.Stop())
}

func TestFullSimulatedDisk(t *testing.T) {
	runOutOfDisk(t, simdisk.New(simdisk.Options{Capacity: smallDisk}).Dir)
}

func TestNoDescriptorsOrMapsRefusesNewWorkAndKeepsTheOld(t *testing.T) {
	for errno, ops := range map[syscall.Errno]string{syscall.EMFILE: "open create", syscall.ENOMEM: "map"} {
		t.Run(errno.Error(), func(t *testing.T) {
			disk := simdisk.New(simdisk.Options{})
			r := rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: 64 << 10})
			declare(t, open(t, r.URL), "old", nil)
			_, _, done := flood(t, r.URL, "old", 40, pageOfBody)
			expectDone(t, done)
			target.Must(t, r.Stop())

			r = rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: 64 << 10}) // nothing old is mapped now
			ch := confirming(t, r.URL)
			declare(t, ch, "new", nil)
			var refusals atomic.Int64
			disk.SetHook(func(call simdisk.Call) error {
				if !strings.Contains(ops, string(call.Op)) {
					return nil
				}
				refusals.Add(1)
				return errno
			})
			count := fill(t, ch, "new", amqp.Persistent)
			consume(t, r.URL, "new", count, pageOfBody)
			waiting, before := open(t, r.URL), refusals.Load()
			waiting.Subscribe("old", false, nil)
			target.Eventually(t, "a read to fail", func() bool { return refusals.Load() > before })
			disk.SetHook(nil)
			target.Must(t, waiting.Close())
			consume(t, r.URL, "old", 40, pageOfBody)
			ch.Conn.Open().Send("", "new", message(0, pageOfBody, amqp.Persistent))
		})
	}
}

func TestStalledDiskHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	const publishers, count, size, segmentSize = 24, 16, 64 << 10, 6 << 20
	disk := simdisk.New(simdisk.Options{})
	r := rig.Start(t, rig.Options{Dirs: disk.Dir, SegmentSize: segmentSize})
	ch := open(t, r.URL)
	declare(t, ch, "durable", nil)
	declare(t, ch, "scratch", nil)
	stalled, moving := make(chan struct{}), make(chan struct{})
	resume := sync.OnceFunc(func() { close(moving) })
	defer resume()
	var sockets [publishers]*socket
	var done [publishers]<-chan bool
	for i := range publishers {
		sockets[i], _, done[i] = floodWithPause(t, r.URL, "durable", count, size, func() { <-stalled })
	}
	ch.AwaitDepth("durable", publishers)
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync || call.Op == simdisk.OpSyncDir {
			<-moving
		}
		return nil
	})
	close(stalled)
	sockets[0].stalledAt(t)
	for id := range 20 { // on the same event loop
		ch.Send("", "scratch", message(id, 256, amqp.Transient))
	}
	consume(t, r.URL, "scratch", 20, 256)
	if taken := ch.Inspect("durable").Messages * size; taken > 2*segmentSize {
		t.Fatalf("the broker took %d bytes with its disk stalled", taken)
	}
	resume()
	for i := range publishers {
		expectDone(t, done[i])
	}
	ch.AwaitDepth("durable", publishers*count)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // what pools held goes at the second collection
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledConsumerCostsLittleMemory(t *testing.T) {
	const count, size = 512, 64 << 10
	r := rig.Start(t, rig.Options{SegmentSize: 4 << 20})
	s := new(socket)
	stalled := target.DialURL(t, r.URL, s.config()).Open()
	declare(t, stalled, "q", nil)
	stalled.Subscribe("q", false, nil) // with no limit on prefetch
	s.deaf.Lock()
	before := liveHeap()
	_, _, done := flood(t, r.URL, "q", count, size)
	expectDone(t, done)
	grown, ready := liveHeap()-before, open(t, r.URL).Inspect("q").Messages
	target.Must(t, s.Close())
	s.deaf.Unlock()
	if grown > count*size/4 || ready < count/2 {
		t.Errorf("the heap grew by %d bytes, and %d of %d messages are left for others", grown, ready, count)
	}
	open(t, r.URL).AwaitDepth("q", count)
	consume(t, r.URL, "q", count, size)
}
