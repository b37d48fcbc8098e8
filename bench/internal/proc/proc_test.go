package proc

import (
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	const stat = "42 (a) b (c) S 1 42 42 0 -1 4194560 100 0 0 0 150 25 7 7 20 0 9 0"
	const status = "Name:\tx\nVmRSS:\t9000 kB\nRssAnon:\t    2048 kB\nRssFile:\t6952 kB\n"
	want := Usage{CPU: 1750 * time.Millisecond, Memory: 2 << 20}
	if got, err := parse(stat, status); got != want || err != nil {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	if _, err := parse(stat, "Name:\tx\nState:\tZ (zombie)\n"); err == nil {
		t.Error("a process with no memory was accepted")
	}
	if _, err := parse("42 (a) S", status); err == nil {
		t.Error("a short stat was accepted")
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
