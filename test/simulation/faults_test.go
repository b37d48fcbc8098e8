package simulation

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/leveretmq/leveret/internal/simdisk"
)

// activities are what a fault can interrupt, each known by a function on the stack.
var activities = [...]struct{ name, function string }{
	{"append", "segment.(*Log).Append"},
	{"sync", "segment.(*Log).Sync"},
	{"rotation", "segment.(*Log).newSegment"},
	{"checkpoint", "store.(*Store).checkpoint"},
	{"reclaiming", "segment.(*Log).Reclaim"},
	{"compaction", "store.(*Store).packSegment"},
	{"transaction", "broker.Commit.Apply"},
	{"dead-lettering", "queue.(*Queue).sendDeadLetters"},
	{"definitions", "catalog.(*Catalog).Flush"},
	{"recovery", "simulation.boot"},
	{"stop", "simulation.(*machine).stop"},
}

// activitiesAt caches, for each return address, a bit for each activity.
var activitiesAt = map[uintptr]uint{}

func currentActivities() (set uint) {
	var stack [64]uintptr
	for _, pc := range stack[:runtime.Callers(2, stack[:])] {
		bits, known := activitiesAt[pc]
		if !known {
			frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
			for i, a := range activities {
				if strings.HasSuffix(frame.Function, "/"+a.function) {
					bits |= 1 << i
				}
			}
			activitiesAt[pc] = bits
		}
		set |= bits
	}
	return set
}

// fault is an error that waits for a certain call of an activity.
type fault struct {
	activity  int
	countdown int
	err       error
}

// planFaults aims at an activity, because a call picked at random would hardly ever be in the rare ones.
func (r *run) planFaults() {
	plan := func(err error) {
		r.faults = append(r.faults, fault{r.rng.IntN(len(activities)), r.rng.IntN(1 + r.rng.IntN(40)), err})
	}
	r.faults, r.dead, r.faulted, r.syncFailed = nil, false, false, false
	if r.rng.IntN(10) > 0 {
		plan(simdisk.ErrCrashed)
	}
	for r.rng.IntN(4) == 0 {
		plan(pick(r.rng, []error{syscall.EIO, syscall.ENOSPC, syscall.EMFILE, syscall.ENOMEM,
			simdisk.ShortWrite{N: r.rng.IntN(600), Err: syscall.ENOSPC}}))
	}
	r.disk.SetHook(r.onCall)
}

func (r *run) onCall(call simdisk.Call) error {
	if call.Dir != "catalog" { // whose snapshots are in no particular order
		_, _ = fmt.Fprintln(r.trace, call.Op, call.Name, call.Offset, call.Size)
	}
	current := currentActivities()
	for i := range r.faults {
		f := &r.faults[i]
		if current&(1<<f.activity) == 0 || isDamage(call, f.err) {
			continue
		}
		f.countdown--
		if f.countdown == -1 {
			r.injectFault(call, f.err, current)
			return f.err
		}
	}
	if r.mayInterrupt(call) && r.rng.IntN(3) == 0 {
		r.interrupting = true
		r.clientStep()
		r.interrupting = false
	}
	return nil
}

// isDamage reports whether a fault would make a copy of the catalog unreadable, which the broker rightly reports.
func isDamage(call simdisk.Call, err error) bool {
	reads := []simdisk.Op{simdisk.OpOpen, simdisk.OpSize, simdisk.OpMap, simdisk.OpUnmap}
	return call.Dir == "catalog" && errors.Is(err, syscall.EIO) && slices.Contains(reads, call.Op)
}

func (r *run) injectFault(call simdisk.Call, err error, current uint) {
	r.logf("%v at %s %s/%s", err, call.Op, call.Dir, call.Name)
	if !errors.Is(err, simdisk.ErrCrashed) {
		r.noteFault()
		r.syncFailed = r.syncFailed || call.Op == simdisk.OpSync && strings.HasSuffix(call.Name, ".seg")
		r.tally["failed calls"]++
		return
	}
	r.dead = true
	for i, a := range activities {
		if current&(1<<i) != 0 {
			r.tally["crashes in "+a.name]++
		}
	}
}

func (r *run) noteFault() { r.faulted, r.everFaulted = true, true }

// mayInterrupt reports whether background work is at a call during which real clients would go on.
func (r *run) mayInterrupt(call simdisk.Call) bool {
	if r.machine == nil || !r.inTask || r.interrupting || r.stopping || call.Dir != "messages" {
		return false
	}
	return call.Op == simdisk.OpSync && strings.HasSuffix(call.Name, ".seg") ||
		call.Name == "checkpoint.tmp" || strings.HasSuffix(call.Name, ".pack.tmp")
}
