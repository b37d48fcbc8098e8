// Package relay is the bare copy: a process that reads a publisher's socket and
// writes a consumer's, and so does less than any broker can.
package relay

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
)

const bufferSize = 256 << 10

// Serve prints a loopback address on out and relays there until in ends.
// Connections come in pairs, the consumer first.
func Serve(in io.Reader, out io.Writer) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	if _, err := fmt.Fprintln(out, listener.Addr()); err != nil {
		return err
	}
	done := make(chan error, 2)
	go func() { done <- acceptPairs(listener) }()
	go func() {
		_, err := io.Copy(io.Discard, in)
		done <- err
	}()
	return <-done
}

func acceptPairs(listener net.Listener) error {
	for {
		consumer, err := listener.Accept()
		if err != nil {
			return err
		}
		publisher, err := listener.Accept()
		if err != nil {
			_ = consumer.Close()
			return err
		}
		go func() {
			// The wrappers rule out splice: a broker has to see the bytes.
			_, _ = io.CopyBuffer(struct{ io.Writer }{consumer}, struct{ io.Reader }{publisher}, make([]byte, bufferSize))
			_ = publisher.Close()
			_ = consumer.Close()
		}()
	}
}

// Child is a relay in a process of its own, which ends when its parent does.
type Child struct {
	HostPort string
	PID      int

	cmd   *exec.Cmd
	stdin io.Closer
}

// Start runs this program again with args, which must lead it to Serve on its
// standard streams. Unless cpu is negative, the child is pinned to that core.
func Start(args []string, cpu int) (*Child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if cpu < 0 {
		err = cmd.Start()
	} else {
		err = startPinned(cmd, cpu)
	}
	if err != nil {
		return nil, err
	}
	child := &Child{PID: cmd.Process.Pid, cmd: cmd, stdin: stdin}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		child.Stop()
		return nil, fmt.Errorf("the relay gave no address: %w", err)
	}
	child.HostPort = strings.TrimSpace(line)
	return child, nil
}

// Stop ends the child and waits for it.
func (c *Child) Stop() {
	_ = c.stdin.Close()
	_ = c.cmd.Wait() // a Ctrl-C may have ended it first
}
