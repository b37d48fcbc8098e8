package simdisk

import "errors"

// Op is the kind of a call.
type Op string

// The calls of segment.FS and segment.File.
const (
	OpCreate   Op = "create"
	OpOpen     Op = "open"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpList     Op = "list"
	OpSyncDir  Op = "syncdir"
	OpWrite    Op = "write"
	OpSize     Op = "size"
	OpAllocate Op = "allocate"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpMap      Op = "map"
	OpUnmap    Op = "unmap"
	OpClose    Op = "close"
)

// Call describes a call that is about to take effect.
type Call struct {
	N      int // counts from 1 since SetHook
	Op     Op
	Dir    string
	Name   string // the file's present name; empty for OpList and OpSyncDir
	To     string // for OpRename
	Offset int64  // for OpWrite
	Size   int64  // for OpWrite, OpAllocate, OpTruncate and OpMap
}

// Hook sees each call first, on the caller's goroutine and under no lock, so it
// may block, or call Crash or Kill. An error fails the call, with no effect but these:
//   - ErrCrashed stops the disk at this point, for a later Crash or Kill.
//   - A ShortWrite lets part of a write through.
//   - A failed OpSync marks the file's blocks clean without storing them, as Linux
//     does. Reads still see them, but only writing them again can make them durable.
//   - OpClose and OpUnmap release what they hold.
type Hook func(Call) error

// ShortWrite is a Hook's error for a write that stores N bytes and then fails with Err.
type ShortWrite struct {
	N   int
	Err error
}

func (s ShortWrite) Error() string { return "short write: " + s.Err.Error() }
func (s ShortWrite) Unwrap() error { return s.Err }

// FailAt returns a Hook that fails the nth call alone.
func FailAt(n int, err error) Hook {
	return func(c Call) error {
		if c.N == n {
			return err
		}
		return nil
	}
}

// SetHook replaces the hook, and counts calls from 1 again. Nil removes it.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook, d.calls = hook, 0
}

// consult asks the hook about a call, and returns why the call must fail, or
// nil. The disk's lock is held before and after, but not while the hook runs.
func (d *Disk) consult(call Call) (err error) {
	if !d.dead {
		d.calls++
		call.N = d.calls
		err = d.runHook(call)
	}
	if errors.Is(err, ErrCrashed) {
		d.halt()
	}
	if d.dead {
		return ErrCrashed
	}
	return err
}

func (d *Disk) runHook(call Call) error {
	hook := d.hook
	if hook == nil {
		return nil
	}
	d.mu.Unlock()
	defer d.mu.Lock()
	return hook(call)
}
