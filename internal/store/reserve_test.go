package store

import (
	"math/rand/v2"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// fillDisk publishes until the store refuses, and then takes away what little room is left.
func fillDisk(t *testing.T) (disk *simdisk.Disk, r *rig, sent int) {
	disk = simdisk.New(simdisk.Options{BlockSize: 512, Capacity: 6 * testSegment})
	r = start(t, disk)
	var err error
	for ; err == nil; sent += 5 {
		err = r.send(true, span(sent, sent+5), r.orders)
	}
	must(t, r.Sync())
	if !segment.IsFull(err) {
		t.Fatal(err)
	}
	disk.SetCapacity(disk.Usage().Bytes)
	return disk, r, sent - 5
}

func TestFullDiskStoresSettlementsAndClears(t *testing.T) {
	disk, r, sent := fillDisk(t)
	const settled = 200 // less than a segment, and more notes than the last one has room for
	for range settled {
		_, err := r.consume(r.orders, 1, nil)
		must(t, err)
		must(t, r.Sync())
	}
	if err := r.send(true, span(0, 1), r.audit); !r.Full() || !segment.IsFull(err) {
		t.Fatalf("Full is %v, and a publish gives %v", r.Full(), err)
	}

	disk = disk.Crash(rand.New(rand.NewPCG(1, 0)))
	disk.SetCapacity(disk.Usage().Bytes)
	r = start(t, disk)
	defer r.stop()
	r.expect(r.orders, span(settled, sent))
	r.tick(0)
	r.tick(checkpointInterval)
	if size := len(disk.Files(dataDir)[reserveName]); r.Full() || size != testSegment {
		t.Errorf("Full is %v, and the reserve has %d bytes", r.Full(), size)
	}
	r.publish(span(0, 300), 5, r.audit)
	r.expectNoDamage()
}

func TestFullDiskIsCompacted(t *testing.T) {
	disk, r, sent := fillDisk(t)
	defer r.stop()
	_, err := r.consume(r.orders, sent, func(n int) bool { return n%100 == 0 })
	must(t, err)
	for now := int64(0); now < 1000; now += 200 {
		r.tick(now)
	}
	if len(filesEnding(disk, ".pack")) == 0 {
		t.Fatalf("nothing was packed: %s", &r.logged)
	}
	r.publish(span(0, 300), 5, r.audit)
}

func TestCheckpointMakesUpForLostNotes(t *testing.T) {
	disk, r, sent := fillDisk(t)
	must(t, r.checkpoint(false))
	must(t, disk.Remove(dataDir, reserveName))
	disk.SetCapacity(disk.Usage().Bytes)
	settle := func(untilLost uint64) (count int) {
		for ; r.logs[durableLog].LostNotes() < untilLost; count++ {
			_, err := r.consume(r.orders, 1, nil)
			must(t, err)
			must(t, r.Sync())
		}
		return count
	}
	settled := settle(1)
	disk.SetCapacity(disk.Usage().Bytes + 512) // room for a checkpoint, and not for a segment
	must(t, r.checkpoint(false))
	settled += settle(2)
	r.checkpointIfDue(checkpointInterval)
	disk = disk.Kill()
	disk.SetCapacity(0)
	r = start(t, disk)
	r.expect(r.orders, span(settled, sent))
}
