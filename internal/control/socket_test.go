package control

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func socketDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "leveret-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	t.Setenv(DirVariable, dir)
	return dir
}

func reach(t *testing.T, name string) error {
	conn, err := Dial(t.Context(), name)
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestANameHasOneNode(t *testing.T) {
	dir := socketDir(t)
	for _, name := range []string{"rabbit@host", "../兔 子@host", strings.Repeat("long", 60) + "@host"} {
		if err := reach(t, name); !errors.Is(err, ErrNotRunning) {
			t.Errorf("%s before it listens: %v", name, err)
		}
		first, err := Listen(dir, name)
		if err != nil || filepath.Dir(first.Addr().String()) != dir {
			t.Fatalf("%s: %v, %v", name, first, err)
		}
		if _, err := Listen(dir, name); !errors.Is(err, ErrNameTaken) {
			t.Errorf("%s for a second node: %v", name, err)
		}

		first.(*net.UnixListener).SetUnlinkOnClose(false) // as after a crash
		if err := errors.Join(first.Close(), reach(t, name)); !errors.Is(err, ErrNotRunning) {
			t.Errorf("%s after a crash: %v", name, err)
		}
		second, err := Listen(dir, name)
		if err != nil {
			t.Fatalf("%s after a crash: %v", name, err)
		}
		if err := errors.Join(reach(t, name), second.Close()); err != nil {
			t.Error(err)
		}
	}
}

func TestUnsafeDirectoriesAreRefused(t *testing.T) {
	dir := socketDir(t)
	shared, link := filepath.Join(dir, "shared"), filepath.Join(dir, "link")
	if err := errors.Join(os.Mkdir(shared, 0o700), os.Chmod(shared, 0o777), os.Symlink(dir, link)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{shared: "not a private", link: "not a private", filepath.Join(dir, strings.Repeat("d", 90)): "too long"} {
		t.Setenv(DirVariable, path)
		_, listenErr := Listen(path, "rabbit@host")
		for _, err := range []error{listenErr, reach(t, "rabbit@host")} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", path, err, want)
			}
		}
	}
	if checkDir(dir, os.Geteuid()+1) == nil {
		t.Error("another user's directory passed")
	}
}
