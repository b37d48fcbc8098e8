// Package process runs the leveret binary as a child of a test, on free
// loopback ports. A process that is still running when its test ends is killed.
package process

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/test/internal/target"
)

const readyLine = "Server startup complete"

// Broker is one run of `leveret serve`.
type Broker struct {
	// AMQPURL logs in as guest.
	AMQPURL string
	// HTTPURL is the root of the management API, with no login and no trailing slash.
	HTTPURL string
	// Ports has the port given to each of PortFlags.
	Ports map[string]string
	// Env is the process's environment, with which ctl finds this broker and no other.
	Env []string
	// Home is the process's working, home and temporary directory. It starts empty.
	Home string

	t      testing.TB
	cmd    *exec.Cmd
	log    logBuffer
	exited chan struct{}
}

// Start runs `leveret serve` with these flags and waits until it is ready.
func Start(t testing.TB, flags ...string) *Broker {
	t.Helper()
	b := Launch(t, flags...)
	target.Eventually(t, "the line "+readyLine, func() bool {
		if b.hasExited() {
			t.Fatalf("the broker ended while starting: %v", b.cmd.ProcessState)
		}
		return b.WasReady()
	})
	return b
}

// Launch is Start without the wait. A port among the flags replaces the free one.
func Launch(t testing.TB, flags ...string) *Broker {
	t.Helper()
	b := &Broker{Home: t.TempDir(), Ports: FreePorts(t), t: t, exited: make(chan struct{})}
	b.AMQPURL = "amqp://guest:guest@127.0.0.1:" + b.Ports["--amqp-port"] + "/"
	b.HTTPURL = "http://127.0.0.1:" + b.Ports["--http-port"]
	b.Env = Environment(t, b.Home)
	args := []string{"serve"}
	for flag, port := range b.Ports {
		args = append(args, flag, port)
	}
	b.cmd = exec.Command(Binary(t), append(args, flags...)...)
	b.cmd.Dir, b.cmd.Stderr, b.cmd.Env = b.Home, &b.log, b.Env
	target.Must(t, b.cmd.Start())
	go func() {
		_ = b.cmd.Wait() // the outcome is in ProcessState
		close(b.exited)
	}()
	t.Cleanup(func() {
		_ = b.cmd.Process.Kill()
		<-b.exited
		if t.Failed() {
			t.Logf("log of process %d:\n%s", b.cmd.Process.Pid, b.Log())
		}
	})
	return b
}

// BinaryVariable names the environment variable that has the tests run another binary, such as an earlier release.
const BinaryVariable = "LEVERET_TEST_BINARY"

// Binary returns the path of the leveret binary, which it builds once.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(BinaryVariable); path != "" {
		return path
	}
	path, err := binary()
	target.Must(t, err)
	return path
}

// Environment is this process's, without settings for a broker, and with a home and a directory for sockets of its own.
func Environment(t testing.TB, home string) []string {
	t.Helper()
	sockets, err := os.MkdirTemp("/tmp", "leveret-test-") // t.TempDir can be too long for a socket's path
	target.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "RABBITMQ_") || strings.HasPrefix(pair, "LEVERET_") || strings.HasPrefix(pair, "XDG_")
	})
	return append(inherited, "HOME="+home, "TMPDIR="+home, control.DirVariable+"="+sockets)
}

// Open returns a channel on a new connection to the broker.
func (b *Broker) Open() *target.Chan {
	b.t.Helper()
	return target.DialURL(b.t, b.AMQPURL, amqp.Config{}).Open()
}

// Signal sends a signal, and does not wait.
func (b *Broker) Signal(signal os.Signal) {
	b.t.Helper()
	target.Must(b.t, b.cmd.Process.Signal(signal))
}

// Kill sends SIGKILL and waits. It fails the test if the broker ended otherwise.
func (b *Broker) Kill() {
	b.t.Helper()
	_ = b.cmd.Process.Kill()
	if code := b.Wait(); code != -1 {
		b.t.Fatalf("the broker had already exited with status %d", code)
	}
}

// Stop sends SIGTERM and waits. It fails the test unless the exit status is 0.
func (b *Broker) Stop() {
	b.t.Helper()
	target.Must(b.t, b.cmd.Process.Signal(syscall.SIGTERM))
	if code := b.Wait(); code != 0 {
		b.t.Fatalf("after SIGTERM the broker ended with %v, want status 0", b.cmd.ProcessState)
	}
}

// Wait returns the exit status, or -1 if a signal ended the process.
func (b *Broker) Wait() int {
	b.t.Helper()
	select {
	case <-b.exited:
	case <-time.After(target.Patience):
		b.t.Fatal("timed out waiting for the broker to exit")
	}
	return b.cmd.ProcessState.ExitCode()
}

// WasReady reports whether the broker has announced that it is serving.
func (b *Broker) WasReady() bool { return strings.Contains(b.Log(), readyLine) }

// Log returns what the broker has written to standard error.
func (b *Broker) Log() string { return b.log.String() }

func (b *Broker) hasExited() bool {
	select {
	case <-b.exited:
		return true
	default:
		return false
	}
}

// logBuffer may be read while the process writes to it.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}
