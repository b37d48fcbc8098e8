package simulation

import (
	"math/rand/v2"
	"testing"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/simdisk"
)

// swapAndHalt commits a transaction that moves a message from "old" to "new", and stops the disk just before its sync.
func swapAndHalt(size int) *simdisk.Disk {
	disk := simdisk.New(simdisk.Options{BlockSize: 512})
	m, err := boot(disk, 1, 0, false)
	must(err)
	s := m.client.NewSession(polled{})
	s.BeginTransactions()
	commit := func(queue string) {
		_, err := s.Publish(m.worker, testMessage{size: size, persistent: true}.publishing("", queue))
		must(err)
		c, err := s.EndTransaction()
		must(err)
		must(c.Apply().Err)
	}
	for _, name := range []string{"old", "new"} {
		_, err = m.client.DeclareQueue(catalog.Queue{Name: name, Durable: true})
		must(err)
	}
	commit("old")
	must(m.Sync())
	_, err = s.Get(m.worker, "old", false, func(*broker.Delivery, int) {})
	must(err)
	must(s.Settle(m.worker, 1, false, broker.Ack))
	commit("new")
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			return simdisk.ErrCrashed
		}
		return nil
	})
	_ = m.Sync() // it is the crash
	return disk
}

// Random crashes seldom tear the few bytes between a transaction's records, so this moves a sector's edge across them.
func TestTornTransactionIsWholeOrAbsent(t *testing.T) {
	rng, outcomes := rand.New(rand.NewPCG(1, 1)), map[int]bool{}
	for size := 0; size < 256; size += 8 {
		disk := swapAndHalt(size)
		for range 8 {
			m, err := boot(disk.Crash(rng), 1, 1, false)
			must(err)
			before, _ := m.client.CheckQueue("old")
			after, _ := m.client.CheckQueue("new")
			outcomes[after.Ready] = true
			if before.Ready+after.Ready != 1 {
				t.Fatalf("size %d: the old queue has %d messages and the new one %d", size, before.Ready, after.Ready)
			}
		}
	}
	if len(outcomes) != 2 {
		t.Fatalf("the only outcome was %v", outcomes)
	}
}
