package resources

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cgroupFiles names the files that hold a limit, in each version of control groups.
type cgroupFiles struct {
	controller string
	v1, v2     []string
}

var (
	// Above memory.high the kernel throttles the process until it all but stops.
	memoryFiles = cgroupFiles{"memory", []string{"memory.limit_in_bytes"}, []string{"memory.max", "memory.high"}}
	cpuFiles    = cgroupFiles{"cpu", []string{"cpu.cfs_quota_us"}, []string{"cpu.max"}}
)

// HasCPUQuota reports whether a control group limits the process's CPU time.
func HasCPUQuota() bool { return cpuFiles.limit(os.DirFS("/")) != math.MaxInt64 }

// limit returns the lowest limit of the process's control group and those above it.
// A container sees its own group as the root, which the walk ends at.
func (c cgroupFiles) limit(root fs.FS) int64 {
	limit := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // no groups, no limit
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		mount, files := "sys/fs/cgroup", c.v2
		if slices.Contains(strings.Split(fields[1], ","), c.controller) {
			mount, files = path.Join(mount, c.controller), c.v1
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

// readLimit reads a file's first word. It takes a missing file, "max" and -1 for no limit.
func readLimit(root fs.FS, name string) int64 {
	text, _ := fs.ReadFile(root, name)
	word, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil || n < 0 {
		return math.MaxInt64
	}
	return n
}
