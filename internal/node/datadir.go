package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/leveretmq/leveret/segment"
)

// dataDir is a data directory that this process has locked.
type dataDir struct {
	path      string
	ephemeral bool
	lock      *os.File
	// An ephemeral directory has only scratch.
	catalog, messages, scratch segment.FS
}

func openDataDir(path string, ephemeral bool) (d *dataDir, err error) {
	d = &dataDir{path: path, ephemeral: ephemeral}
	if ephemeral {
		d.path, err = os.MkdirTemp("", "leveret-")
		d.scratch = segment.Dir(d.path)
		return d, err
	}
	for name, dir := range map[string]*segment.FS{"catalog": &d.catalog, "messages": &d.messages, "scratch": &d.scratch} {
		if err := os.MkdirAll(filepath.Join(path, name), 0o700); err != nil {
			return nil, fmt.Errorf("cannot use the data directory: %w", err)
		}
		*dir = segment.Dir(filepath.Join(path, name))
	}
	d.lock, err = os.OpenFile(filepath.Join(path, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	// The kernel drops the lock when the process dies, so a crash never leaves it behind.
	err = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("the data directory %s is locked: it is in use by another process", path)
	}
	if err == nil { // a power loss must not take the directories from under what is synced in them
		err = errors.Join(segment.Dir(path).Sync(), syncParent(path))
	}
	if err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

// syncParent passes over a parent that we may not read, in which we cannot have just made the directory either.
func syncParent(path string) error {
	if err := segment.Dir(filepath.Join(path, "..")).Sync(); !errors.Is(err, os.ErrPermission) {
		return err
	}
	return nil
}

// empty deletes the messages and then the definitions, each atomically, so
// that a crash part way leaves a directory that opens.
func (d *dataDir) empty() error {
	if d.ephemeral {
		return nil
	}
	discarded := filepath.Join(d.path, "discarded")
	for _, name := range []string{"messages", "catalog"} {
		path := filepath.Join(d.path, name)
		if err := errors.Join(os.RemoveAll(discarded), os.Rename(path, discarded)); err != nil {
			return err
		}
		if err := errors.Join(os.Mkdir(path, 0o700), segment.Dir(d.path).Sync()); err != nil {
			return err
		}
	}
	return os.RemoveAll(discarded)
}

func (d *dataDir) close() error {
	if d.ephemeral {
		return os.RemoveAll(d.path)
	}
	return d.lock.Close()
}
