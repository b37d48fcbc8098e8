//go:build interop

package interop

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/internal/process"
	"github.com/leveretmq/leveret/test/internal/target"
)

const (
	// programLimit ends a program that hangs.
	programLimit = 3 * time.Minute

	// restartRequest is the line that a program prints to have the broker
	// killed and started again on the same port and data.
	restartRequest = "interop: restart the broker"
)

func TestMain(m *testing.M) { process.Main(m) }

// program is a client process that exits with status 0 if its checks pass.
type program struct {
	dir  string
	env  []string
	args []string
}

// run runs the program against b and returns what it printed.
func (p program) run(t *testing.T, b broker) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), programLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.args[0], p.args[1:]...)
	cmd.Dir = p.dir
	cmd.Env = append(append(cmd.Environ(), p.env...), "AMQP_URL="+b.url)
	// A process group, so that a hung program's children end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	pipe, err := cmd.StdoutPipe()
	target.Must(t, err)
	cmd.Stderr = cmd.Stdout
	target.Must(t, cmd.Start())

	var output strings.Builder
	lines := bufio.NewScanner(io.TeeReader(pipe, &output))
	for lines.Scan() {
		t.Log(lines.Text())
		if lines.Text() == restartRequest {
			b.restart()
		}
	}
	if err := errors.Join(lines.Err(), cmd.Wait(), ctx.Err()); err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return output.String()
}

// broker is the broker under test.
type broker struct {
	url     string
	restart func()
}

// anyBroker returns the broker at $LEVERET_TEST_URL, or else starts one.
func anyBroker(t *testing.T) broker {
	t.Helper()
	if url := os.Getenv(target.URLVariable); url != "" {
		return broker{url: portable(url)}
	}
	return ownBroker(t)
}

// ownBroker starts a broker that the test may restart.
func ownBroker(t *testing.T) broker {
	t.Helper()
	if os.Getenv(target.URLVariable) != "" {
		t.Skipf("cannot restart the broker at $%s", target.URLVariable)
	}
	flags := []string{"--data-dir", t.TempDir()}
	running := process.Start(t, flags...)
	uri, err := amqp.ParseURI(running.AMQPURL)
	target.Must(t, err)
	flags = append(flags, "--amqp-port", strconv.Itoa(uri.Port))
	return broker{url: portable(running.AMQPURL), restart: func() {
		running.Kill()
		running = process.Start(t, flags...)
	}}
}

// portable drops a bare trailing slash, which some clients take for the
// virtual host "" and others for "/". With no path they all choose "/".
func portable(url string) string {
	return strings.TrimSuffix(url, "/")
}
