package relay

import (
	"fmt"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// startPinned starts cmd from a thread that is briefly pinned to cpu, so that
// every thread of the child inherits the pin.
func startPinned(cmd *exec.Cmd, cpu int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own, pinned unix.CPUSet
	if err := unix.SchedGetaffinity(0, &own); err != nil {
		return err
	}
	pinned.Set(cpu)
	if err := unix.SchedSetaffinity(0, &pinned); err != nil {
		return fmt.Errorf("cannot pin to core %d: %w", cpu, err)
	}
	defer func() { _ = unix.SchedSetaffinity(0, &own) }() // it was valid a moment ago
	return cmd.Start()
}
