package simulation

import (
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"runtime/debug"

	"github.com/leveretmq/leveret/internal/simdisk"
)

const livesPerRun = 8

// run is one seed's series of lives.
type run struct {
	*machine // nil between lives
	clients
	rng    *rand.Rand
	disk   *simdisk.Disk
	clock  int64
	noSync bool

	faults                    []fault
	dead, faulted, syncFailed bool // in this life
	everFaulted               bool
	interrupting, stopping    bool
	families                  []*family
	claims                    map[claimKey]*claim
	ranked                    []*claim
	transactions              []transaction
	order                     map[lane]int
	lastID, lastRank          int

	tally map[string]int
	trace hash.Hash64
	log   func(format string, args ...any)
}

// violation is a broken promise. It is thrown, for it may be found deep inside the broker's calls.
type violation struct{ error }

func failf(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func must(err error) {
	if err != nil {
		failf("%w\n%s", err, debug.Stack())
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (r *run) logf(format string, args ...any) {
	if r.log != nil {
		r.log(format, args...)
	}
}

func newRun(seed uint64, noSync bool, tally map[string]int) *run {
	r := &run{
		rng: rand.New(rand.NewPCG(seed, 0)), clock: 1_700_000_000_000, tally: tally, trace: fnv.New64a(),
		families: standingFamilies(), claims: map[claimKey]*claim{}, noSync: noSync,
	}
	r.disk = simdisk.New(simdisk.Options{BlockSize: pick(r.rng, []int{512, 4096})})
	return r
}

func (r *run) play() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	m, err := boot(r.disk, r.clock, 0, false)
	must(err)
	for _, f := range r.families {
		must(f.declare(m.client))
	}
	must(m.stop())
	clean := true
	for range livesPerRun {
		r.recover(clean)
		clean = r.live()
	}
	r.judge(r.audit(r.disk.Kill(), r.clock), clean)
	return nil
}

// recover starts the broker, as often as it takes.
func (r *run) recover(clean bool) {
	for {
		found := r.audit(r.disk.Kill(), r.clock)
		r.judge(found, clean)
		r.disk = r.disk.Kill()
		faulted := r.faulted
		r.planFaults()
		m, err := boot(r.disk, r.clock, r.rng.Uint64(), r.noSync)
		if !r.refusedAll(err) && !r.dead {
			r.machine = m
			r.learn(found)
			return
		}
		r.faulted = faulted // the next audit is still of the life before
		r.crash()
	}
}

// live reports whether the life ended in a clean stop.
func (r *run) live() (clean bool) {
	r.connect()
	for steps := 20 + r.rng.IntN(200); steps > 0 && !r.dead; steps-- {
		r.step()
	}
	if !r.dead && r.rng.IntN(2) == 0 {
		r.stopping = true
		r.disconnect()
		clean = !r.refusedAll(r.stop()) && !r.dead
		if used := r.disk.Usage(); clean && used.OpenFiles+used.Mappings > 0 {
			failf("a clean stop left %d files open and %d mapped", used.OpenFiles, used.Mappings)
		}
		r.logf("stopped; clean is %v", clean)
		r.tally["stops"]++
	}
	r.clock, r.machine, r.stopping = r.now+r.rng.Int64N(500), nil, false
	r.crash()
	return clean
}

func (r *run) step() {
	switch n := r.rng.IntN(200); {
	case n < 110:
		r.clientStep()
	case n < 175:
		for count := r.rng.IntN(5); count > 0 && len(r.tasks) > 0; count-- {
			r.runTask(r.rng.IntN(len(r.tasks)))
		}
	case n < 194:
		r.pass(r.rng.Int64N(200))
	case n < 197:
		r.pass(r.rng.Int64N(20_000))
	case n < 199:
		r.syncAll()
	case r.rng.IntN(4) == 0:
		r.logf("the disk fills")
		r.noteFault()
		r.disk.SetCapacity(r.disk.Usage().Bytes + r.rng.Int64N(2*segmentSize))
		r.tally["full disks"]++
	}
}

func (r *run) crash() {
	r.disk.SetCapacity(0)
	if r.rng.IntN(4) == 0 {
		r.disk = r.disk.Kill()
		r.tally["kills"]++
		r.logf("killed")
	} else {
		r.disk = r.disk.Crash(rand.New(rand.NewPCG(r.rng.Uint64(), 0)))
		r.tally[powerLosses]++
		r.logf("power lost")
	}
}
