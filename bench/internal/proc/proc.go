// Package proc reads what a process has used.
package proc

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Usage is a process's consumption at one moment.
type Usage struct {
	CPU    time.Duration // user and system time of all threads
	Memory int64         // anonymous resident bytes; mapped files are only cache
}

// Read returns the usage of some processes together, on Linux.
func Read(pids ...int) (sum Usage, err error) {
	for _, pid := range pids {
		one, err := readOne(pid)
		if err != nil {
			return Usage{}, err
		}
		sum.CPU += one.CPU
		sum.Memory += one.Memory
	}
	return sum, nil
}

func readOne(pid int) (Usage, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	memory, err := anonymousMemory(string(status))
	if err != nil {
		return Usage{}, err
	}
	// This is the clock of clock_getcpuclockid(3). The times in /proc move in steps of 10 ms, which is too coarse for a light load.
	const schedulerClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(^int32(pid)<<3|schedulerClock, &cpu); err != nil {
		return Usage{}, os.NewSyscallError("clock_gettime", err)
	}
	return Usage{CPU: time.Duration(cpu.Nano()), Memory: memory}, nil
}

func anonymousMemory(status string) (int64, error) {
	_, line, _ := strings.Cut(status, "\nRssAnon:")
	var kib int64
	if _, err := fmt.Sscan(line, &kib); err != nil {
		return 0, fmt.Errorf("no RssAnon in /proc: %w", err)
	}
	return kib << 10, nil
}

// OwnCPU returns the CPU time that this process has used.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
