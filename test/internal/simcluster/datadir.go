package simcluster

import (
	"errors"
	"io/fs"

	"github.com/leveretmq/leveret/internal/simdisk"
	"github.com/leveretmq/leveret/segment"
)

// dataDir is a cluster.DataDir on a simulated disk, whose directories are flat and always exist.
type dataDir struct {
	segment.FS
	disk *simdisk.Disk
}

func newDataDir(disk *simdisk.Disk) dataDir { return dataDir{disk.Dir(""), disk} }

func (d dataDir) String() string { return "simulated" }

func (d dataDir) Subdir(name string) (segment.FS, error) { return d.disk.Dir(name), nil }

func (d dataDir) RemoveAll(name string) error {
	if err := d.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir := d.disk.Dir(name)
	names, err := dir.List()
	for _, file := range names {
		err = errors.Join(err, dir.Remove(file))
	}
	return errors.Join(err, dir.Sync())
}

func (d dataDir) MoveFiles(from, to string) error {
	for name, content := range d.disk.Files(from) {
		if err := segment.WriteFile(d.disk.Dir(to), name, content); err != nil {
			return err
		}
	}
	return d.RemoveAll(from)
}

// discard deletes the messages and then the definitions.
func (d dataDir) discard() error { return errors.Join(d.RemoveAll("messages"), d.RemoveAll("catalog")) }
