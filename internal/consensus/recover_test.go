package consensus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// loneLog returns a closed log of two segments, in which node 1 leads group 1 alone.
func loneLog(t *testing.T) (*rig, *simdisk.Disk) {
	r, disk := newRig(t), simdisk.New(simdisk.Options{})
	r.dir = func(uint32) segment.FS { return disk.Dir("") }
	r.sizes.keptSegments = 4
	for _, item := range []string{"first", "second"} {
		r.open(1)
		r.submit(r.start(1, trio[0], trio[0]), item)
		r.close(1)
	}
	return r, disk
}

func TestDamagedLogIsSetAsideAndItsReplicasAreBarred(t *testing.T) {
	for name, harm := range map[string]func(disk *simdisk.Disk, segments []string) error{
		"the last entry": func(disk *simdisk.Disk, segments []string) error {
			return disk.FlipBit("", segments[1], int64(strings.Index(string(disk.Files("")[segments[1]]), "second")), 0)
		},
		"the last segment": func(disk *simdisk.Disk, segments []string) error { return disk.Remove("", segments[1]) },
		"a short segment":  func(disk *simdisk.Disk, segments []string) error { return disk.Truncate("", segments[1], 60) },
		"the head":         func(disk *simdisk.Disk, _ []string) error { return disk.FlipBit("", headName, 12, 0) },
		"no head":          func(disk *simdisk.Disk, _ []string) error { return disk.Remove("", headName) },
	} {
		t.Run(name, func(t *testing.T) {
			r, disk := loneLog(t)
			segments := slices.DeleteFunc(slices.Sorted(maps.Keys(disk.Files(""))), func(name string) bool { return name == headName })
			if err := harm(disk, segments); err != nil {
				t.Fatal(err)
			}
			before := disk.Files("")
			_, err := Open(Options{Node: 1, Dir: r.dir(1), OnDamage: func(cause error) error { return cause }})
			if !errors.Is(err, segment.ErrDamaged) || !reflect.DeepEqual(before, disk.Files("")) {
				t.Fatalf("Open = %v, want OnDamage's error and the files as they were", err)
			}
			for _, damaged := range []bool{true, false} {
				if got := r.open(1).Damaged(); got != damaged {
					t.Errorf("Damaged() = %v, want %v", got, damaged)
				}
				if err := r.start(1, trio[0], trio[0]).Submit(context.Background(), nil); !errors.Is(err, ErrNoMajority) {
					t.Errorf("Submit under the old id = %v, want ErrNoMajority", err)
				}
				r.close(1)
			}
			if !slices.Equal(disk.Files("")[asidePrefix+segments[0]], before[segments[0]]) {
				t.Error("the old log was not kept")
			}
			r.open(1)
			l := r.resume(&list{index: 5, items: []string{"first"}}, GroupOptions{ID: 1, Self: trio[0], Force: true})
			r.submit(l, "forced")
			r.holds(l, "first", "forced")
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	r, disk := loneLog(t)
	b := disk.Files("")[headName][:headSize-8]
	b[8]++
	if err := segment.WriteFile(r.dir(1), headName, le.AppendUint64(b, xxhash.Sum64(b))); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(Options{Node: 1, Dir: r.dir(1)}); !errors.Is(err, segment.ErrNewerFormat) {
		t.Errorf("Open = %v, want ErrNewerFormat", err)
	}
}

func TestStateIsKeptOrForgottenAsAsked(t *testing.T) {
	for name, c := range map[string]struct {
		do   func(r *rig, h *Host)
		want []string
	}{
		"Stop":             {func(r *rig, _ *Host) { r.start(1, trio[0]).Stop() }, []string{"first", "second"}},
		"Prune that keeps": {func(_ *rig, h *Host) { h.Prune(func(id uint64) bool { return id == 1 }) }, []string{"first", "second"}},
		"Drop":             {func(r *rig, _ *Host) { r.start(1, trio[0]).Drop() }, nil},
		"Prune":            {func(_ *rig, h *Host) { h.Prune(func(uint64) bool { return false }) }, nil},
		"another Self":     {func(r *rig, _ *Host) { r.start(1, Replica(1, 2)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := loneLog(t)
			c.do(r, r.open(1))
			r.close(1)
			r.open(1)
			r.holds(r.start(1, trio[0], trio[0]), c.want...)
		})
	}
}

func TestLogStaysSmallAndKeepsQuietGroups(t *testing.T) {
	r, _ := loneLog(t)
	h := r.open(1)
	busy := r.start(2, trio[0], trio[0])
	for i := range 100 {
		r.submit(busy, fmt.Sprintf("%-20000d", i))
	}
	r.until("the log is trimmed", func() bool { return len(h.wal.log.Segments()) <= int(r.sizes.keptSegments) })
	r.close(1)
	r.open(1)
	r.holds(r.start(1, trio[0]), "first", "second")
}

func TestFailedSyncEndsTheLeaderTermAndAcknowledgesNothing(t *testing.T) {
	r, disk := loneLog(t)
	failed := make(chan error, 2)
	h := r.open(1, func(o *Options) { o.OnFailure = func(err error) { failed <- err } })
	l, _ := r.leader(r.start(1, trio[0]))
	disk.SetHook(func(c simdisk.Call) error {
		if c.Op == simdisk.OpSync {
			return syscall.EIO
		}
		return nil
	})
	if err := l.Submit(context.Background(), []byte("third")); !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrNoMajority) {
		t.Errorf("Submit = %v", err)
	}
	if err := <-failed; !errors.Is(err, syscall.EIO) || !errors.Is(h.Err(), syscall.EIO) {
		t.Errorf("OnFailure is told %v, and Err is %v", err, h.Err())
	}
	r.until("the term ends", func() (over bool) {
		l.with(func() { over = l.leaderTerm == 0 && len(l.items) == 2 })
		return over
	})
}

func TestFullDiskIsWaitedOut(t *testing.T) {
	r, disk := loneLog(t)
	r.open(1)
	l, leaderTerm := r.leader(r.start(1, trio[0]))
	var full atomic.Bool
	full.Store(true)
	disk.SetHook(func(c simdisk.Call) error {
		if c.Op == simdisk.OpAllocate && full.Load() {
			return syscall.ENOSPC
		}
		return nil
	})
	large := strings.Repeat("x", 2*r.sizes.segment)
	l.Propose(leaderTerm, []byte(large))
	r.until("the term ends", func() (over bool) {
		l.with(func() { over = l.leaderTerm == 0 })
		return over
	})
	full.Store(false)
	r.holds(l, "first", "second", large)
}

// stuck is a machine that does not return from Apply until it is let go.
type stuck struct {
	list
	entered, letGo chan struct{}
}

func (s *stuck) Apply(uint64, []byte, bool) (result, failure error) {
	s.entered <- struct{}{}
	<-s.letGo
	s.items = append(s.items, "applied")
	return nil, nil
}

func TestStuckMachineHoldsUpOnlyItsOwnStop(t *testing.T) {
	r, _ := loneLog(t)
	h := r.open(1)
	s := &stuck{entered: make(chan struct{}), letGo: make(chan struct{})}
	g := h.Start(GroupOptions{ID: 1, Self: trio[0], Machine: s})
	<-s.entered
	other := r.start(2, trio[0], trio[0])
	for i := range 60 {
		r.submit(other, fmt.Sprintf("%-20000d", i))
	}
	r.until("the log is trimmed", func() bool { return h.first.Load() > 2 })
	go func() {
		r.until("Stop has begun", g.gate.closed.Load)
		close(s.letGo)
	}()
	g.Stop()
	if len(s.items) != 1 {
		t.Errorf("Stop returned after %d calls of Apply, want the one under way", len(s.items))
	}
	r.holds(r.start(1, trio[0]), "first", "second")
}
