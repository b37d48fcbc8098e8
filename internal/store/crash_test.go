package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
)

const crashBatch = 20

// history is what a client could know: batches go to both queues, and only orders is consumed.
type history struct {
	sent      int
	confirmed []int
	consumed  []int // settled, or perhaps so
	gone      []int // settled and synced
}

func crashOptions(disk *simdisk.Disk) Options {
	opts := simOptions(disk)
	opts.SegmentSize = 32 << 10
	return opts
}

// work goes through appending, rolling, settling, checkpoints, reclaiming and packing, whatever fails.
func (h *history) work(t *testing.T, disk *simdisk.Disk) {
	r, err := tryStart(t, crashOptions(disk))
	if err != nil {
		return
	}
	for step := range 20 {
		numbers := span(h.sent, h.sent+crashBatch)
		h.sent += crashBatch
		err := r.send(true, numbers, r.orders, r.audit)
		taken, _ := r.consume(r.orders, crashBatch-2, nil)
		h.consumed = append(h.consumed, taken...)
		lostNotes := r.logs[durableLog].LostNotes()
		if step%3 != 1 && r.Sync() == nil {
			if err == nil {
				h.confirmed = append(h.confirmed, numbers...)
			}
			if lostNotes == r.logs[durableLog].LostNotes() {
				h.gone = append(h.gone, taken...)
			}
		}
		switch step % 10 {
		case 4:
			_ = r.checkpoint(false)
		case 8:
			_ = r.packAll()
		}
	}
	_ = r.Close()
	r.expectNoDamage()
}

func (h *history) verify(t *testing.T, disk *simdisk.Disk) error {
	report, err := Check(disk.Dir(dataDir), queueNames, nil)
	if err != nil || len(report.Damage) > 0 {
		return fmt.Errorf("check found %v: %w", report.Damage, err)
	}
	r, err := tryStart(t, crashOptions(disk))
	if err != nil {
		return err
	}
	defer r.stop()
	orders, audit := r.drain(r.orders), r.drain(r.audit)
	switch {
	case len(r.damage) > 0:
		return fmt.Errorf("damage was reported: %v", r.damage)
	case len(without(h.confirmed, audit))+len(without(without(h.confirmed, h.consumed), orders)) > 0:
		return errors.New("confirmed messages are lost")
	case len(without(orders, h.gone)) < len(orders):
		return errors.New("a synced settlement is lost")
	case len(audit)%crashBatch != 0 || len(without(orders, audit))+len(without(without(audit, h.consumed), orders)) > 0:
		return errors.New("a batch came back in part")
	case !slices.IsSorted(audit) || !slices.IsSorted(orders) || len(slices.Compact(slices.Clone(audit))) < len(audit):
		return errors.New("messages are out of order or repeated")
	}
	return nil
}

func countCalls(t *testing.T) int {
	disk := simdisk.New(simdisk.Options{})
	new(history).work(t, disk)
	if len(filesEnding(disk, ".pack")) == 0 {
		t.Fatal("the workload packs nothing")
	}
	return disk.Usage().Calls
}

func TestPowerLossAtEveryCall(t *testing.T) {
	for n := range countCalls(t) {
		rng, h := rand.New(rand.NewPCG(uint64(n), 0)), new(history)
		disk := simdisk.New(simdisk.Options{BlockSize: 512 << (n % 2 * 3)})
		disk.SetHook(simdisk.FailAt(n+1, simdisk.ErrCrashed))
		h.work(t, disk)
		if err := h.verify(t, disk.Crash(rng)); err != nil {
			t.Fatalf("call %d: %v", n+1, err)
		}
	}
}

func TestPowerLossIsCaughtWithoutSyncs(t *testing.T) {
	disk, h := simdisk.New(simdisk.Options{LyingSync: true}), new(history)
	h.work(t, disk)
	if h.verify(t, disk.Crash(rand.New(rand.NewPCG(1, 0)))) == nil {
		t.Error("the oracle passed a disk that does not sync")
	}
}

func TestFailureOfEveryCall(t *testing.T) {
	for n := range countCalls(t) {
		rng, h := rand.New(rand.NewPCG(uint64(n), 0)), new(history)
		failure := []error{syscall.EIO, syscall.ENOSPC, simdisk.ShortWrite{N: 100, Err: syscall.EIO}}[rng.IntN(3)]
		disk := simdisk.New(simdisk.Options{})
		disk.SetHook(simdisk.FailAt(n+1, failure))
		h.work(t, disk)
		if u := disk.Usage(); u.OpenFiles+u.Mappings != 0 {
			t.Errorf("call %d, %v: Close left %+v", n+1, failure, u)
		}
		disk = disk.Kill() // a restart without a reboot sees pages that a failed sync has dropped
		start(t, disk)
		if err := h.verify(t, disk.Crash(rng)); err != nil {
			t.Fatalf("call %d, %v: %v", n+1, failure, err)
		}
	}
}

func TestCrashesDuringRecovery(t *testing.T) {
	calls := countCalls(t)
	eachSeed(t, 40, func(t *testing.T, rng *rand.Rand) {
		disk, h := simdisk.New(simdisk.Options{BlockSize: 512}), new(history)
		for limit := calls; limit > 0; limit = 70 * min(rng.IntN(5), 1) { // a start takes some 60 calls
			disk.SetHook(simdisk.FailAt(1+rng.IntN(limit), simdisk.ErrCrashed))
			h.work(t, disk)
			if rng.IntN(3) == 0 {
				disk = disk.Kill()
			} else {
				disk = disk.Crash(rng)
			}
		}
		must(t, h.verify(t, disk))
	})
}

type syncResult chan error

func (s syncResult) Synced(err error) { s <- err }

func TestFailedSyncSticks(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := start(t, disk)
	r.publish(span(0, 10), 5, r.orders)
	must(t, r.send(true, span(10, 20), r.orders))
	end, result := r.logs[durableLog].End(), make(syncResult)
	disk.SetHook(func(c simdisk.Call) error {
		if c.Op != simdisk.OpSync {
			return nil
		}
		disk.SetHook(nil)
		return syscall.EIO
	})
	for range 2 {
		r.AfterSync(end, result)
		if !errors.Is(<-result, syscall.EIO) {
			t.Error("a waiter was not told of the failure")
		}
	}
	if r.Sync() == nil || r.send(true, span(20, 21), r.orders) == nil || r.Synced(end) || r.Err() == nil {
		t.Error("the store went on after a failed sync")
	}
	r.expect(r.orders, span(0, 20))
	if r.Close() == nil {
		t.Error("Close claims a clean stop")
	}
}

func TestSettlementsOfAPackedSegmentSurviveACrash(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	r := start(t, disk)
	r.publish(span(0, 10), 5, r.audit)
	for n := 10; n < 1000; n += 10 {
		r.publish(span(n, n+10), 5, r.orders)
		r.drain(r.orders)
	}
	must(t, r.packAll())
	r = start(t, disk.Kill())
	r.expect(r.orders, nil)
	r.expect(r.audit, span(0, 10))
	r.expectNoDamage()
}
