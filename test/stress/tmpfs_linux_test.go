package stress

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/internal/rig"
)

// The test runs itself again with mounts of its own, which end with that process.
func TestFullRealDisk(t *testing.T) {
	const variable = "LEVERET_TEST_MOUNT"
	if dir := os.Getenv(variable); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", smallDisk)); err != nil {
			t.Skipf("cannot mount: %v", err)
		}
		runOutOfDisk(t, rig.In(t, dir))
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^TestFullRealDisk$", "-test.v", "-test.timeout=2m")
	child.Env = append(os.Environ(), variable+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	switch output, err := child.CombinedOutput(); {
	case child.ProcessState == nil || bytes.Contains(output, []byte("--- SKIP")):
		t.Skipf("mounting is not allowed here: %v %s", err, output)
	case err != nil || !bytes.Contains(output, []byte("--- PASS")):
		t.Fatalf("%v\n%s", err, output)
	}
}
