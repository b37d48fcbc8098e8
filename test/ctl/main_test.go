// Package ctl_test runs the binary as an operator does: under RabbitMQ's program names, from a shell.
package ctl_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

func TestMain(m *testing.M) { process.Main(m) }

// shell runs command lines in a directory of its own.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newShell has the binary on its path under each of its names.
func newShell(t *testing.T, env []string) *shell {
	t.Helper()
	links := t.TempDir()
	for _, name := range []string{"leveret", "rabbitmqctl", "rabbitmq-server", "rabbitmq-plugins", "rabbitmq-diagnostics"} {
		target.Must(t, os.Symlink(process.Binary(t), filepath.Join(links, name)))
	}
	return &shell{t, t.TempDir(), append(env[:len(env):len(env)], "PATH="+links+":"+os.Getenv("PATH"))}
}

// start returns a broker, and a shell whose commands reach it by default.
func start(t *testing.T, flags ...string) (*process.Broker, *shell) {
	t.Helper()
	broker := process.Start(t, flags...)
	return broker, newShell(t, broker.Env)
}

func (s *shell) run(line string) (stdout, stderr string, status int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*target.Patience) // the test's own ends before its cleanups
	defer cancel()
	var out, errs strings.Builder
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.dir, s.env, &out, &errs, target.Patience
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		s.t.Fatalf("%s: %v", line, err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// ok returns the output of a command that must succeed.
func (s *shell) ok(line string) string {
	s.t.Helper()
	stdout, stderr, status := s.run(line)
	if status != 0 {
		s.t.Fatalf("%s: exit status %d\n%s%s", line, status, stdout, stderr)
	}
	return stdout
}

func (s *shell) prints(line, want string) {
	s.t.Helper()
	if got := s.ok(line); got != want {
		s.t.Errorf("%s\n got %q\nwant %q", line, got, want)
	}
}

// fails checks the exit status, and that the error mentions something. It returns the error.
func (s *shell) fails(line string, status int, mention string) string {
	s.t.Helper()
	_, stderr, got := s.run(line)
	if got != status || !strings.Contains(stderr, mention) {
		s.t.Errorf("%s: exit status %d with %q, want %d with %q", line, got, stderr, status, mention)
	}
	return stderr
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	target.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
