package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// move stores a copy of every seventh message of orders in audit before it settles the original, as dead-lettering does.
func (r *rig) move() error {
	reader := r.NewReader()
	defer reader.Release()
	r.orders.Lock()
	n, item, ok, err := r.next(r.orders, &reader)
	r.orders.Unlock()
	if !ok {
		return err
	}
	if n%7 == 0 {
		err = r.send(true, []int{n}, r.audit)
	}
	r.orders.Lock()
	defer r.orders.Unlock()
	r.orders.Settle(item.Seq, item.Size)
	r.orders.Flush()
	return err
}

func TestBackupUnderLoadRestores(t *testing.T) {
	r := startWith(t, realOptions(t))
	const rounds = 40
	var synced atomic.Int64
	var load sync.WaitGroup
	packDue, backupDue := make(chan struct{}, rounds), make(chan struct{})
	load.Go(func() {
		defer close(packDue)
		defer close(backupDue)
		for i := range rounds {
			err := r.send(true, span(100*i, 100*i+100), r.orders)
			for j := 0; j < 90 && err == nil; j++ {
				err = r.move()
			}
			if err = errors.Join(err, r.Sync()); err != nil {
				t.Error(err)
			}
			synced.Store(int64(100*i + 100))
			packDue <- struct{}{}
			if i%8 == 3 {
				backupDue <- struct{}{}
			}
		}
	})
	load.Go(func() {
		for range packDue {
			r.evict()
			r.trim()
			if err := r.packAll(); err != nil {
				t.Error(err)
			}
		}
	})
	var backups []Options
	var promised []int
	for range backupDue {
		backups, promised = append(backups, realOptions(t)), append(promised, int(synced.Load()))
		if err := r.Backup(backups[len(backups)-1].Dir); err != nil {
			t.Error(err)
		}
	}
	load.Wait()
	r.stop()
	r.expectNoDamage()
	for i, opts := range backups {
		restore(t, opts, promised[i])
	}
}

func restore(t *testing.T, opts Options, promised int) {
	report, err := Check(opts.Dir, queueNames, nil)
	must(t, err)
	if len(report.Damage) > 0 {
		t.Fatalf("the backup is damaged: %v", report.Damage)
	}
	r := startWith(t, opts)
	defer r.stop()
	orders, audit := r.drain(r.orders), r.drain(r.audit)
	r.expectNoDamage()
	first, end := orders[0], orders[len(orders)-1]+1
	moved := slices.DeleteFunc(span(0, first), func(n int) bool { return n%7 != 0 })
	if end < promised || end%100 != 0 || !slices.Equal(orders, span(first, end)) || len(without(moved, audit)) > 0 {
		t.Errorf("orders has %d of %d to %d, want up to %d; audit lacks %v", len(orders), first, end, promised, without(moved, audit))
	}
}

func TestBackupHoldsOffReclaimingAndPacking(t *testing.T) {
	disk, target := simdisk.New(simdisk.Options{}), simdisk.New(simdisk.Options{})
	r := start(t, disk)
	defer r.stop()
	r.publish(span(0, 1000), 10, r.orders)
	target.SetHook(func(c simdisk.Call) error {
		if c.Op == simdisk.OpCreate && c.Name == checkpointName+segment.TempSuffix {
			_, err := r.consume(r.orders, 1000, func(n int) bool { return n == 500 })
			must(t, err)
			for now := int64(0); now < 30_000; now += 3000 {
				r.publish(span(0, 100), 10, r.audit)
				r.tick(now)
			}
		}
		return nil
	})
	must(t, r.Backup(target.Dir(dataDir)))
	target.SetHook(nil)
	if r.Backup(target.Dir(dataDir)) == nil {
		t.Error("a second backup went over the first")
	}
	restored := start(t, target.Kill())
	restored.expect(restored.orders, span(0, 1000))
	restored.expect(restored.audit, nil)
	restored.expectNoDamage()
}

func TestUnfinishedBackupIsNoticed(t *testing.T) {
	r := start(t, simdisk.New(simdisk.Options{}))
	defer r.stop()
	r.publish(span(0, 600), 10, r.orders)
	for n, err := 1, simdisk.ErrCrashed; err != nil; n++ {
		target := simdisk.New(simdisk.Options{})
		target.SetHook(simdisk.FailAt(n, simdisk.ErrCrashed))
		err = r.Backup(target.Dir(dataDir))
		report, checked := Check(target.Kill().Dir(dataDir), queueNames, nil)
		must(t, checked)
		if report.Messages != 600 && report.Segments > 0 && len(report.Damage) == 0 {
			t.Fatalf("call %d: a partial backup passes: %+v", n, report)
		}
	}
}
