package resources

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestCgroupLimit(t *testing.T) {
	const self, v1, v2 = "proc/self/cgroup", "sys/fs/cgroup/memory/", "sys/fs/cgroup/"
	for name, tc := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"none":               {nil, math.MaxInt64},
		"v2 unlimited":       {map[string]string{self: "0::/a\n", v2 + "a/memory.max": "max\n"}, math.MaxInt64},
		"v2 in a container":  {map[string]string{self: "0::/\n", v2 + "memory.max": "512\n"}, 512},
		"v2 parent is lower": {map[string]string{self: "0::/a/b\n", v2 + "a/b/memory.max": "900\n", v2 + "a/memory.max": "700\n"}, 700},
		"v2 throttles first": {map[string]string{self: "0::/a\n", v2 + "a/memory.max": "900\n", v2 + "a/memory.high": "600\n"}, 600},
		"v1":                 {map[string]string{self: "5:cpu:/x\n4:blkio,memory:/a\n0::/\n", v1 + "a/memory.limit_in_bytes": "300\n", v1 + "x/memory.limit_in_bytes": "1\n"}, 300},
		"v1 in a container":  {map[string]string{self: "4:memory:/docker/abc\n", v1 + "memory.limit_in_bytes": "200\n"}, 200},
	} {
		root := fstest.MapFS{}
		for file, text := range tc.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := memoryFiles.limit(root); got != tc.want {
			t.Errorf("%s: got %d, want %d", name, got, tc.want)
		}
	}
}

func TestCPUQuota(t *testing.T) {
	for _, tc := range []struct {
		groups, file, text string
		limited            bool
	}{
		{"0::/a/b\n", "a/cpu.max", "150000 100000\n", true},
		{"0::/a/b\n", "a/cpu.max", "max 100000\n", false},
		{"2:cpu,cpuacct:/a\n", "cpu/a/cpu.cfs_quota_us", "50000\n", true},
		{"2:cpu,cpuacct:/a\n", "cpu/a/cpu.cfs_quota_us", "-1\n", false},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(tc.groups)}, "sys/fs/cgroup/" + tc.file: {Data: []byte(tc.text)}}
		if got := cpuFiles.limit(root); (got != math.MaxInt64) != tc.limited {
			t.Errorf("%q in %s gives a limit of %d", tc.text, tc.file, got)
		}
	}
}

func TestListedMemory(t *testing.T) {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:        2097152 kB\nMemFree:           1024 kB\n")}}
	if got, none := listedMemory(root), listedMemory(fstest.MapFS{}); got != 2<<30 || none != math.MaxInt64 {
		t.Errorf("got %d, and without the file %d", got, none)
	}
}
