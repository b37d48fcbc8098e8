package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var buildDir string

// Main runs the tests of a package that starts processes, and then removes the
// binary. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(buildDir)
}

// binary builds the module's command once and returns its path.
var binary = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(out)))
	// The test cache cannot see what a child process reads. Listing the
	// directory makes a change to the command's own files rerun the tests.
	if _, err := os.ReadDir(root); err != nil {
		return "", err
	}
	if buildDir, err = os.MkdirTemp("", "leveret-build-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "leveret")
	if out, err := exec.Command("go", "build", "-C", root, "-buildvcs=false", "-o", path).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})
