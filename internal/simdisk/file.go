package simdisk

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"
)

// file is an open handle.
type file struct {
	dir    *directory
	node   *inode
	closed bool
}

// call runs finish under the disk's lock, with the reason why the call must fail or nil.
func (f *file) call(call Call, finish func(fault error) error) error {
	disk := f.dir.disk
	disk.mu.Lock()
	defer disk.mu.Unlock()
	call.Dir, call.Name = f.dir.name, f.node.name
	fault := disk.consult(call)
	if f.closed && call.Op != OpUnmap {
		return pathError(string(call.Op), call.Dir, call.Name, fs.ErrClosed)
	}
	return pathError(string(call.Op), call.Dir, call.Name, finish(fault))
}

// do is call for an effect that a fault prevents altogether.
func (f *file) do(call Call, effect func() error) error {
	return f.call(call, func(fault error) error {
		if fault != nil {
			return fault
		}
		return effect()
	})
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.call(Call{Op: OpWrite, Offset: offset, Size: int64(len(p))}, func(fault error) error {
		if offset < 0 {
			return syscall.EINVAL
		}
		if fault != nil {
			var short ShortWrite // zero unless the fault is one
			errors.As(fault, &short)
			p = p[:min(max(short.N, 0), len(p))]
		}
		if room := max(f.dir.disk.maxSize(f.node)-offset, 0); room < int64(len(p)) {
			p, fault = p[:room], cmp.Or(fault, error(syscall.ENOSPC))
		}
		n = len(p)
		if n > 0 {
			f.dir.disk.resize(f.node, max(f.node.size, offset+int64(n)))
			f.node.write(p, offset)
		}
		return fault
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.do(Call{Op: OpSize}, func() error {
		size = f.node.size
		return nil
	})
	return size, err
}

func (f *file) Allocate(size int64) error {
	return f.do(Call{Op: OpAllocate, Size: size}, func() error {
		if size <= 0 {
			return syscall.EINVAL
		}
		return f.resize(max(size, f.node.size))
	})
}

// Truncate claims space when it grows a file: there are no holes here.
func (f *file) Truncate(size int64) error {
	return f.do(Call{Op: OpTruncate, Size: size}, func() error { return f.resize(size) })
}

func (f *file) resize(size int64) error {
	if size < 0 {
		return syscall.EINVAL
	}
	if size > f.dir.disk.maxSize(f.node) {
		return syscall.ENOSPC
	}
	f.dir.disk.resize(f.node, size)
	return nil
}

func (f *file) Sync() error {
	return f.call(Call{Op: OpSync}, func(fault error) error {
		switch disk := f.dir.disk; {
		case disk.dead:
		case fault != nil:
			f.node.failSync()
		case !disk.options.LyingSync:
			f.node.sync()
		}
		return fault
	})
}

func (f *file) Map(size int, writable bool) (data []byte, unmap func() error, err error) {
	err = f.do(Call{Op: OpMap, Size: int64(size)}, func() error {
		if size < 1 || int64(size) > f.node.size {
			return syscall.EINVAL
		}
		v := f.node.mapView(size, writable)
		f.node.users++
		f.dir.disk.mappings++
		data, unmap = v.data[:size:size], f.unmapper(v)
		return nil
	})
	return data, unmap, err
}

func (f *file) unmapper(v *view) func() error {
	return func() error {
		return f.call(Call{Op: OpUnmap}, func(fault error) error {
			if v == nil {
				return syscall.EINVAL
			}
			disk := f.dir.disk
			if !disk.dead {
				f.node.unmapView(v)
			}
			v = nil
			disk.mappings--
			disk.release(f.node)
			return fault
		})
	}
}

func (f *file) Close() error {
	return f.call(Call{Op: OpClose}, func(fault error) error {
		f.closed = true
		f.dir.disk.openFiles--
		f.dir.disk.release(f.node)
		return fault
	})
}
