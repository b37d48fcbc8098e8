package resources

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// freeBytes counts in fragments, as df does. The block size is only the best size of a write, and on virtiofs it is 256 times as large.
func freeBytes(disk *unix.Statfs_t) int64 {
	return saturatingProduct(disk.Bavail, uint64(cmp.Or(disk.Frsize, disk.Bsize)))
}
