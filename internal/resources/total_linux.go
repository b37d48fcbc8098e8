package resources

import (
	"fmt"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func totalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	root := os.DirFS("/")
	return min(int64(info.Totalram)*int64(info.Unit), listedMemory(root), memoryFiles.limit(root))
}

// listedMemory returns MemTotal. In an LXC container that is the container's share, while sysinfo tells of the host.
func listedMemory(root fs.FS) int64 {
	text, _ := fs.ReadFile(root, "proc/meminfo") // without it the other sources still count
	var kibibytes int64
	if _, err := fmt.Sscanf(string(text), "MemTotal: %d kB", &kibibytes); err != nil {
		return math.MaxInt64
	}
	return kibibytes << 10
}
