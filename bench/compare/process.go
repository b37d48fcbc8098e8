package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// patience is how long a process may take to start or to stop.
const patience = time.Minute

// command returns a program that is pinned to some cores, or to none, and that may clean up when ctx ends.
func command(ctx context.Context, cores string, args ...string) *exec.Cmd {
	if cores != "" {
		args = append([]string{"taskset", "-c", cores}, args...)
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = patience
	return cmd
}

// generate runs a generator, and returns what it printed even if it failed.
func (o *options) generate(ctx context.Context, args ...string) (string, error) {
	var complaint bytes.Buffer
	cmd := command(ctx, o.generatorCPU, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(out), err
}

// holding does work under the lock of a file, or of none.
func holding(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // which unlocks it
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return os.NewSyscallError("flock", err)
	}
	return work()
}
