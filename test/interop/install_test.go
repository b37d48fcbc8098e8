//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

// installed returns a directory in the user's cache that install has filled.
// It is named by the manifest's content and the variant, so a changed pin gets
// a fresh installation and an unchanged one needs no network.
func installed(t *testing.T, manifest, variant string, install func(dir string)) string {
	t.Helper()
	content, err := os.ReadFile(manifest)
	target.Must(t, err)
	cache, err := os.UserCacheDir()
	target.Must(t, err)
	sum := sha256.Sum256(append(content, variant...))
	dir := filepath.Join(cache, "leveret-interop", fmt.Sprintf("%s-%x", filepath.Base(filepath.Dir(manifest)), sum[:8]))

	// A mark rather than a rename, because a virtual environment cannot move.
	mark := filepath.Join(dir, "complete")
	if _, err := os.Stat(mark); err == nil {
		return dir
	}
	target.Must(t, os.RemoveAll(dir))
	target.Must(t, os.MkdirAll(dir, 0o755))
	install(dir)
	target.Must(t, os.WriteFile(mark, nil, 0o644))
	return dir
}

// tool runs an installer or a compiler.
func tool(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
