package cluster

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/leveretmq/leveret/segment"
)

// What a member has in its data directory.
const (
	identityName          = "member"
	forceBootName         = "force-boot"
	logDirName            = "raft"
	catalogDirName        = "catalog"
	damagedCatalogDirName = "catalog-damaged"
)

// DataDir is a node's data directory. A simulation replaces it to keep a member off the real disk.
type DataDir interface {
	// FS holds the files at the top level.
	segment.FS
	// Subdir returns a subdirectory, and creates it durably if it is missing.
	Subdir(name string) (segment.FS, error)
	// RemoveAll removes a file, or a subdirectory with its files. A missing one is not an error.
	RemoveAll(name string) error
	// MoveFiles moves the files of one subdirectory into another, which it creates if need be.
	MoveFiles(from, to string) error
	// String returns the path, for messages.
	String() string
}

// OSDir returns the DataDir of an existing directory of the operating system.
func OSDir(path string) DataDir { return osDir{segment.Dir(path), path} }

type osDir struct {
	segment.FS
	path string
}

func (d osDir) String() string { return d.path }

func (d osDir) Subdir(name string) (segment.FS, error) {
	path := filepath.Join(d.path, name)
	return segment.Dir(path), errors.Join(os.MkdirAll(path, 0o700), d.Sync())
}

func (d osDir) RemoveAll(name string) error { return os.RemoveAll(filepath.Join(d.path, name)) }

func (d osDir) MoveFiles(from, to string) error {
	from, to = filepath.Join(d.path, from), filepath.Join(d.path, to)
	names, err := segment.Dir(from).List()
	err = errors.Join(err, os.MkdirAll(to, 0o700))
	for _, name := range names {
		err = errors.Join(err, os.Rename(filepath.Join(from, name), filepath.Join(to, name)))
	}
	return err
}
