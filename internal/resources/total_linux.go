package resources

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func totalMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only for a bad pointer
	root := os.DirFS("/")
	return min(int64(info.Totalram)*int64(info.Unit), listedMemory(root), cgroupLimit(root))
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

// cgroupLimit returns the lowest memory limit of the process's control group and
// those above it. A container sees its own group as the root, which the walk ends at.
func cgroupLimit(root fs.FS) int64 {
	limit := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // no groups, no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// Above memory.high the kernel throttles the process until it all but stops.
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(fields[1], ","), "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if fields[1] != "" {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			for _, file := range files {
				limit = min(limit, readLimit(root, path.Join(mount, group, file)))
			}
			if group == "/" {
				break
			}
		}
	}
	return limit
}

// readLimit takes a missing file, and the word "max", for no limit.
func readLimit(root fs.FS, name string) int64 {
	text, _ := fs.ReadFile(root, name)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return n
}
