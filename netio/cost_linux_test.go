package netio

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestForwardingCostsOneReadAndOneWrite(t *testing.T) {
	p, forward := forwarding(t)
	var path string
	p.do(func() {
		runtime.LockOSThread()
		path = fmt.Sprintf("/proc/self/task/%d/io", unix.Gettid())
	})
	defer p.do(runtime.UnlockOSThread)
	calls := func() (reads, writes int) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Skipf("the kernel does not count system calls: %v", err)
		}
		_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d\nsyscr: %d\nsyscw: %d", new(int), new(int), &reads, &writes)
		must(t, err)
		return reads, writes
	}
	const messages, slack = 500, 25 // the runtime makes a few calls of its own
	readsBefore, writesBefore := calls()
	for range messages {
		forward()
	}
	reads, writes := calls()
	for name, n := range map[string]int{"reads": reads - readsBefore, "writes": writes - writesBefore} {
		if n < messages-1 || n > messages+slack {
			t.Errorf("%d %s for %d messages", n, name, messages)
		}
	}
}
