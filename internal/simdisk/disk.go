// Package simdisk is a disk in memory for tests of storage. It implements
// segment.FS, knows what has been synced, and can lose the rest or fail any call.
//
// Invariants:
//   - What a successful Sync covered survives every Crash, unless Options.LyingSync is set.
//   - The same calls and the same seed give the same disk after a Crash.
//   - After Crash or Kill every call on the old disk fails, and its mappings stay readable.
package simdisk

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// PageSize is the default block size, and what ZeroPage clears.
const PageSize = 4096

// ErrCrashed is the error of every call after Crash or Kill.
var ErrCrashed = errors.New("simulated crash")

// Options configures a Disk and those that Crash and Kill make from it.
type Options struct {
	// BlockSize is the unit that a power loss keeps or loses whole. Zero means
	// PageSize; 512 tears pages into sectors.
	BlockSize int
	// Capacity limits the sum of the files' sizes, each rounded up to blocks. Zero means no limit.
	Capacity int64
	// LyingSync makes every Sync succeed and do nothing, to show that a test can fail.
	LyingSync bool
}

// Disk is a set of flat directories. It is safe for concurrent use.
type Disk struct {
	mu        sync.Mutex
	options   Options
	dirs      map[string]*directory
	hook      Hook
	calls     int
	used      int64
	openFiles int
	mappings  int
	dead      bool
}

// New returns an empty disk.
func New(options Options) *Disk {
	options.BlockSize = cmp.Or(options.BlockSize, PageSize)
	return &Disk{options: options, dirs: map[string]*directory{}}
}

// Crash cuts the power and returns the disk as the next boot finds it, with no
// hook. Each unsynced block holds its synced or its latest bytes, each file has
// one of the sizes that it has had since its last Sync, and any subset of the
// unsynced directory operations has happened, each atomically.
// Calling Crash or Kill again gives another, independent outcome of the same moment.
func (d *Disk) Crash(rng *rand.Rand) *Disk {
	return d.succeed(func(from, to *directory) { from.crashInto(to, rng) })
}

// Kill ends the process and returns the disk as the next one finds it, with no
// hook. Nothing is lost, but a later Crash can still lose what is unsynced.
func (d *Disk) Kill() *Disk { return d.succeed((*directory).copyInto) }

func (d *Disk) succeed(fill func(from, to *directory)) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.halt()
	next := New(d.options)
	for _, name := range slices.Sorted(maps.Keys(d.dirs)) {
		dir := next.directory(name)
		fill(d.dirs[name], dir)
		for entry, node := range dir.entries {
			node.name, node.users = entry, 1
			next.used += node.footprint(node.size)
		}
	}
	return next
}

func (d *Disk) halt() {
	if d.dead {
		return
	}
	d.dead = true
	for _, dir := range d.dirs {
		for _, node := range dir.entries {
			node.collectStores()
		}
	}
}

// SetCapacity changes Options.Capacity. Files that already exceed it stay.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.options.Capacity = bytes
}

// Usage is what a disk has handed out.
type Usage struct {
	Bytes     int64 // as Capacity counts them; a removed file counts while it is open or mapped
	OpenFiles int
	Mappings  int
	Calls     int // since the disk was made or SetHook was called
}

// Usage reports what is in use. Closing and unmapping count on a dead disk too.
func (d *Disk) Usage() Usage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Usage{d.used, d.openFiles, d.mappings, d.calls}
}

// release drops one name, handle or mapping of a file.
func (d *Disk) release(node *inode) {
	node.users--
	if node.users == 0 {
		d.used -= node.footprint(node.size)
	}
}

// maxSize returns how large a file can grow.
func (d *Disk) maxSize(node *inode) int64 {
	if d.options.Capacity == 0 {
		return maxFileSize
	}
	free := max(d.options.Capacity-d.used, 0)
	return min(node.footprint(node.size)+free-free%node.blockSize, maxFileSize)
}

func (d *Disk) resize(node *inode, size int64) {
	d.used += node.footprint(size) - node.footprint(node.size)
	node.resize(size)
}

// survival draws how likely each unsynced change of one file or directory is to
// last. A fair coin would almost never keep all of many changes, or all but one.
func survival(rng *rand.Rand) func() bool {
	odds := [...]float64{0, 0.1, 0.5, 0.5, 0.9, 1}
	p := odds[rng.IntN(len(odds))]
	return func() bool { return rng.Float64() < p }
}

func pathError(op, dir, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: dir + "/" + name, Err: err}
}
