package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/internal/simdisk"
)

// history is the oracle: the states that a catalog may show when it is next opened.
type history struct {
	allowed [][]Definition // the last flushed one, then each since
	lastID  uint64
	noSync  bool
}

func newHistory() *history { return &history{allowed: [][]Definition{nil}} }

func (h *history) fork() *history { return &history{slices.Clone(h.allowed), h.lastID, h.noSync} }

func (h *history) flushed() { h.allowed = h.allowed[len(h.allowed)-1:] }

var errOracle = errors.New("the catalog broke a promise")

// reopen checks the catalog against the history. What Open shows must last from then on.
func (h *history) reopen(disk *simdisk.Disk) (*Catalog, error) {
	c, err := Open(Options{Dir: disk.Dir(home), NoSync: h.noSync})
	if err != nil {
		return nil, err
	}
	found, id := everything(c), c.NextID()
	if !slices.ContainsFunc(h.allowed, func(want []Definition) bool { return reflect.DeepEqual(found, want) }) {
		return nil, fmt.Errorf("%w: its %d definitions are no state since the last flush", errOracle, len(found))
	}
	if id <= h.lastID || id >= 1<<63 {
		return nil, fmt.Errorf("%w: id %d follows %d", errOracle, id, h.lastID)
	}
	h.allowed, h.lastID = [][]Definition{found}, id
	return c, nil
}

func (h *history) change(c *Catalog, rng *rand.Rand) error {
	var cmds []Command
	for range 1 + rng.IntN(4) {
		if d, _ := randomDefinition(rng); rng.IntN(5) == 0 {
			cmds = append(cmds, Delete(d))
		} else {
			cmds = append(cmds, Put(d))
		}
	}
	err := c.Apply(cmds...)
	if err == nil {
		h.allowed = append(h.allowed, everything(c))
	}
	return err
}

// session opens, changes, flushes and closes the catalog, and stops at the first error.
func (h *history) session(disk *simdisk.Disk, seed uint64, flushes int) error {
	c, err := h.reopen(disk)
	if err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	for ; err == nil && flushes > 0; flushes-- {
		c.slack = []int64{defaultSlack, defaultSlack, -1 << 20}[flushes%3] // every third is a snapshot
		err = errors.Join(h.change(c, rng), h.change(c, rng), c.Flush())
		if err == nil && !h.noSync {
			h.flushed()
		}
	}
	if err = errors.Join(err, h.change(c, rng), c.Close()); err == nil {
		h.flushed()
	}
	return err
}

func (h *history) twoSessions(disk *simdisk.Disk, seed uint64) error {
	if err := h.session(disk, seed, 8); err != nil {
		return err
	}
	return h.session(disk, seed+1000, 4)
}

// verify requires that a crash left no damage and broke no promise.
func (h *history) verify(disk *simdisk.Disk) error {
	problems, err := Check(disk.Dir(home))
	if err = errors.Join(err, errors.Join(problems...)); err != nil {
		return err
	}
	c, err := h.reopen(disk)
	if err != nil {
		return err
	}
	return c.Close()
}

// crashEverywhere stops a run at each call in turn, by power loss or by a kill,
// and then stops the recovery with a power loss. It returns the calls that it stopped at.
func crashEverywhere(options simdisk.Options, noSync bool, seed uint64) (calls []simdisk.Call, err error) {
	for n := 1; ; n++ {
		disk, h, rng := simdisk.New(options), newHistory(), rand.New(rand.NewPCG(seed, uint64(n)))
		h.noSync = noSync
		disk.SetHook(func(call simdisk.Call) error {
			if call.N != n {
				return nil
			}
			calls = append(calls, call)
			return simdisk.ErrCrashed
		})
		if err := h.twoSessions(disk, seed); len(calls) < n || err != nil && !errors.Is(err, simdisk.ErrCrashed) {
			return calls, err
		}
		for _, next := range []*simdisk.Disk{disk.Crash(rng), disk.Crash(rng), disk.Kill()} {
			h := h.fork()
			next.SetHook(simdisk.FailAt(1+rng.IntN(50), simdisk.ErrCrashed))
			err = h.session(next, seed+2000, 1)
			if err == nil || errors.Is(err, simdisk.ErrCrashed) {
				err = h.verify(next.Crash(rng))
			}
			if err != nil {
				return calls, fmt.Errorf("seed %d, crash at %+v: %w", seed, calls[n-1], err)
			}
		}
	}
}

func TestPowerLossAtEveryCall(t *testing.T) {
	for seed := range uint64(4) {
		calls, err := crashEverywhere(simdisk.Options{BlockSize: []int{512, 512, 512, 4096}[seed]}, seed == 0, seed)
		must(t, err)
		count := map[simdisk.Op]int{}
		for _, call := range calls {
			count[call.Op]++
		}
		if count[simdisk.OpRename] < 4 || count[simdisk.OpAllocate] == 0 {
			t.Errorf("seed %d missed snapshots or appends: %v", seed, count)
		}
	}
}

func TestSimulationFailsWithoutSync(t *testing.T) {
	if _, err := crashEverywhere(simdisk.Options{LyingSync: true}, false, 1); err == nil {
		t.Fatal("a disk that never syncs passed")
	}
}

func TestFailureAtEveryCall(t *testing.T) {
	for _, fault := range []error{syscall.EIO, syscall.ENOSPC} {
		for n := 1; ; n++ {
			disk, h, rng := simdisk.New(simdisk.Options{BlockSize: 512}), newHistory(), rand.New(rand.NewPCG(1, uint64(n)))
			disk.SetHook(func(call simdisk.Call) error {
				if call.N != n {
					return nil
				}
				if errors.Is(fault, syscall.ENOSPC) { // space runs out between blocks
					return simdisk.ShortWrite{N: int((call.Offset+call.Size-1)&^511 - call.Offset), Err: fault}
				}
				return fault
			})
			err := h.twoSessions(disk, 1)
			usage := disk.Usage()
			if err != nil && !errors.Is(err, fault) || usage.OpenFiles+usage.Mappings > 0 {
				t.Fatalf("%v at call %d: error %v, usage %+v", fault, n, err, usage)
			}
			if usage.Calls < n {
				break
			}
			// A restart sees pages that a failed sync dropped, and must not trust them.
			restarted, later := disk.Kill(), h.fork()
			err = errors.Join(h.verify(disk.Crash(rng)), later.verify(restarted), later.verify(restarted.Crash(rng)))
			if err != nil {
				t.Fatalf("%v at call %d: %v", fault, n, err)
			}
		}
	}
}

func TestFailedSyncIsFinal(t *testing.T) {
	for _, slack := range []int64{defaultSlack, -1000} {
		for _, fault := range []error{syscall.EIO, syscall.ENOSPC} {
			disk := simdisk.New(simdisk.Options{})
			c := open(t, disk.Dir(home))
			c.slack = slack
			putAll(t, c, Queue{})
			disk.SetHook(func(call simdisk.Call) error {
				if call.Op == simdisk.OpSync {
					return fault
				}
				return nil
			})
			wantError(t, c.Flush(), fault)
			disk.SetHook(nil)
			wantError(t, c.Flush(), fault)
			wantError(t, c.Apply(Put(Queue{})), fault)
			wantError(t, c.Close(), fault)
			wantEqual(t, []any{c.Dirty(), disk.Usage().Calls}, []any{true, 2}) // the two closes
		}
	}
}

func TestFullDisk(t *testing.T) {
	disk := simdisk.New(simdisk.Options{Capacity: 4 * simdisk.PageSize})
	c := open(t, disk.Dir(home))
	c.slack = -1 << 20
	small, large := Parameter{Name: "a", Value: make([]byte, 5000)}, Parameter{Name: "b", Value: make([]byte, 5000)}
	putAll(t, c, small)
	must(t, c.Flush()) // room to append, though not for a snapshot
	putAll(t, c, large)
	wantError(t, c.Flush(), syscall.ENOSPC)
	wantError(t, c.Flush(), syscall.ENOSPC)

	disk = disk.Kill()
	c = open(t, disk.Dir(home))
	wantEqual(t, All[Parameter](c), []Parameter{small})
	putAll(t, c, large)
	wantError(t, c.Flush(), syscall.ENOSPC)
	putAll(t, c, VHost{Name: "applied while full"})
	disk.SetCapacity(0)
	must(t, c.Flush())
	wantEqual(t, everything(open(t, disk.Crash(rand.New(rand.NewPCG(1, 1))).Dir(home))), everything(c))
}

func TestNoSyncFlushOnlyWrites(t *testing.T) {
	disk := simdisk.New(simdisk.Options{})
	c, err := Open(Options{Dir: disk.Dir(home), NoSync: true})
	must(t, err)
	disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpSync {
			t.Errorf("unexpected %+v", call)
		}
		return nil
	})
	putAll(t, c, sample()...)
	must(t, c.Flush())
	wantEqual(t, everything(open(t, disk.Kill().Dir(home))), sample())
}

func TestBackupIsDurableAndOverwritesNothing(t *testing.T) {
	c, disk := open(t, nil), simdisk.New(simdisk.Options{})
	putAll(t, c, sample()...)
	must(t, c.Backup(disk.Dir(home)))
	wantError(t, open(t, nil).Backup(disk.Dir(home)), fs.ErrExist)
	wantEqual(t, disk.Usage().OpenFiles, 0)
	for seed := range uint64(20) {
		wantEqual(t, everything(open(t, disk.Crash(rand.New(rand.NewPCG(seed, 1))).Dir(home))), sample())
	}
}
