// Package proc reads what a process has used.
package proc

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"
)

// tick is the unit of CPU time in /proc (USER_HZ).
const tick = 10 * time.Millisecond

// Usage is a process's consumption at one moment.
type Usage struct {
	CPU    time.Duration // user and system time of all threads
	Memory int64         // anonymous resident bytes; mapped files are only cache
}

// Read returns the usage of some processes together, from Linux's /proc.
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
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	return parse(string(stat), string(status))
}

func parse(stat, status string) (Usage, error) {
	// The command name may hold anything, so fields are counted from its end.
	const userField, systemField = 11, 12
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= systemField {
		return Usage{}, fmt.Errorf("too few fields in stat: %q", stat)
	}
	_, anonymous, _ := strings.Cut(status, "\nRssAnon:")
	var user, system, kib int64
	if _, err := fmt.Sscan(fields[userField]+" "+fields[systemField]+" "+anonymous, &user, &system, &kib); err != nil {
		return Usage{}, fmt.Errorf("no CPU time or RssAnon in /proc: %w", err)
	}
	return Usage{CPU: time.Duration(user+system) * tick, Memory: kib << 10}, nil
}

// OwnCPU returns the CPU time that this process has used.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
