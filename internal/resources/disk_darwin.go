package resources

import "golang.org/x/sys/unix"

// freeBytes counts in blocks, which on macOS are the unit of allocation.
func freeBytes(disk *unix.Statfs_t) int64 { return saturatingProduct(disk.Bavail, uint64(disk.Bsize)) }
