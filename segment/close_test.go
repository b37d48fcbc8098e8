package segment_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// A sync that Close overtakes may have made room for a mark. Unless it also writes the mark, the
// seal follows a hole. The window is narrow, so a run finds it only sometimes; new goroutines widen it.
func TestCloseDuringASyncLeavesNoDamage(t *testing.T) {
	for round := range 2000 {
		disk := simdisk.New(simdisk.Options{})
		options := segment.Options{Dir: disk.Dir(""), SegmentSize: 4 << 10, Go: func(work func()) { go work() }}
		open := func() *segment.Log {
			log, err := segment.Open(options)
			if err == nil {
				err = log.Recover(0, 0, func(segment.Record) {}, func(d *segment.Damage) { t.Fatal(d) })
			}
			if err != nil {
				t.Fatal(err)
			}
			return log
		}
		log := open()
		var batch segment.Batch
		batch.Add(segment.FirstKind, 1)
		appender, err := log.Append(&batch, 0)
		if err != nil {
			t.Fatal(err)
		}
		appender.Commit()
		// This sync waits for the one that Close makes, and then races with the rest of Close.
		var once sync.Once
		disk.SetHook(func(call simdisk.Call) error {
			if call.Op == simdisk.OpSync {
				once.Do(func() {
					log.AfterSync(log.Appended(), ignoredOutcome{})
					for range round % 200 {
						runtime.Gosched()
					}
				})
			}
			return nil
		})
		if err := log.Close(); err != nil {
			t.Fatal(err)
		}
		_ = open().Close()
	}
}

type ignoredOutcome struct{}

func (ignoredOutcome) Synced(error) {}
