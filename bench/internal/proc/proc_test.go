package proc

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestAnonymousMemory(t *testing.T) {
	const status = "Name:\tx\nVmRSS:\t9000 kB\nRssAnon:\t    2048 kB\nRssFile:\t6952 kB\n"
	if got, err := anonymousMemory(status); got != 2<<20 || err != nil {
		t.Errorf("got %d, %v, want 2 MiB", got, err)
	}
	if _, err := anonymousMemory("Name:\tx\nState:\tZ (zombie)\n"); err == nil {
		t.Error("a process with no memory was accepted")
	}
}

func TestCPUIsThatOfAllThreads(t *testing.T) {
	before := OwnCPU()
	got, err := Read(os.Getpid())
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no /proc")
	}
	// OwnCPU is rounded down to microseconds.
	if after := OwnCPU() + time.Millisecond; err != nil || got.CPU < before || got.CPU > after {
		t.Errorf("got %v, %v, want from %v to %v", got.CPU, err, before, after)
	}
}

func TestProcessesAddUp(t *testing.T) {
	child := exec.Command("sh", "-c", "echo; read line")
	in, _ := child.StdinPipe() // they fail only after Start
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = in.Close(), child.Wait() }()
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	pid := child.Process.Pid
	before, err := Read(pid)
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("there is no /proc")
	}
	thrice, err := Read(pid, pid, pid)
	if err != nil || before.Memory == 0 || thrice.Memory < 3*before.Memory {
		t.Errorf("one has %+v, and three have %+v, %v", before, thrice, err)
	}
}
