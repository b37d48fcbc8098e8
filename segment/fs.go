package segment

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/edsrzf/mmap-go"
)

// FS is one flat directory. All storage goes through it, so that a test can
// lose unsynced data or fail any call.
type FS interface {
	// Create makes an empty file, in place of any other of that name.
	Create(name string) (File, error)
	// Open opens a file to read and write. The error for a missing one matches fs.ErrNotExist.
	Open(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	// List returns the names of the files, sorted.
	List() ([]string, error)
	// Sync makes the creations, renames and removals so far survive power loss.
	Sync() error
}

// File is an open file of an FS.
type File interface {
	WriteAt(p []byte, offset int64) (int, error)
	Size() (int64, error)
	// Allocate grows the file to size and claims its blocks, so that later writes find room.
	Allocate(size int64) error
	Truncate(size int64) error
	// Sync makes the file's bytes and size survive power loss.
	Sync() error
	// Map maps the first size bytes, which must exist and be at least one.
	// The mapping sees later writes and outlives Close.
	Map(size int, writable bool) (data []byte, unmap func() error, err error)
	Close() error
}

// Dir returns the FS of an existing directory of the operating system.
func Dir(path string) FS { return osDir(path) }

type osDir string

func (d osDir) path(name string) string { return filepath.Join(string(d), name) }

func (d osDir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.path(name), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (d osDir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }
func (d osDir) Open(name string) (File, error)   { return d.open(name, 0) }
func (d osDir) Rename(from, to string) error     { return os.Rename(d.path(from), d.path(to)) }
func (d osDir) Remove(name string) error         { return os.Remove(d.path(name)) }

func (d osDir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (d osDir) Sync() error {
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Map(size int, writable bool) ([]byte, func() error, error) {
	protection := mmap.RDONLY
	if writable {
		protection = mmap.RDWR
	}
	m, err := mmap.MapRegion(f.File, size, protection, 0, 0)
	if err != nil {
		return nil, nil, &os.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return m, m.Unmap, nil
}

// control runs a system call on the file's descriptor, again if a signal interrupts it.
func (f osFile) control(op string, call func(fd int) error) error {
	for {
		err := call(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &os.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}
