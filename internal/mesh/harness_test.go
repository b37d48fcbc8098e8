package mesh

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// testNode is a member on a loopback port, whose Broker service echoes.
type testNode struct {
	*Mesh
	address   string
	log       lockedBuffer
	expelled  atomic.Int32
	forgotten atomic.Uint32
}

func startNode(t *testing.T, id uint32, cluster, cookie string, changes ...func(*PortOptions)) *testNode {
	t.Helper()
	listener := listen(t)
	n := &testNode{address: listener.Addr().String()}
	name := func(id uint32) string { return fmt.Sprint("node", id) }
	echo := func(_ uint32, c net.Conn) { _, _ = io.Copy(c, c) }
	options := PortOptions{
		Name: name(id), Cookie: func() ([]byte, error) { return []byte(cookie), nil },
		Guest: func(c net.Conn) { echo(0, c) }, Logger: slog.New(slog.NewTextHandler(&n.log, nil)),
	}
	for _, change := range changes {
		change(&options)
	}
	port := NewPort(options)
	n.Mesh = port.NewMesh(Options{
		Cluster: cluster, Node: id, Address: n.address, Name: name, Handlers: map[Service]func(uint32, net.Conn){Broker: echo},
		Forgotten:   func(node uint32) bool { return node == n.forgotten.Load() },
		OnForgotten: func() { n.expelled.Add(1) },
		Changed:     func(uint32) {},
	})
	n.Start()
	go port.Serve(listener)
	t.Cleanup(n.Close)
	return n
}

// startPair returns two members that see each other. Only the second has been told where the other is.
func startPair(t *testing.T) (first, second *testNode) {
	t.Helper()
	first, second = startNode(t, 1, "c", "secret"), startNode(t, 2, "c", "secret")
	second.SetPeers(map[uint32]string{1: first.address})
	eventually(t, "both heartbeats", func() bool { return first.State(2).Up && second.State(1).Up })
	return first, second
}

func (n *testNode) awaitLog(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the log line "+text, func() bool { return strings.Contains(n.log.String(), text) })
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// relay is a relay that records what passes, and that can fall silent.
type relay struct {
	address string
	seen    lockedBuffer
	silent  atomic.Bool
}

func startRelay(t *testing.T, to string) *relay {
	t.Helper()
	listener := listen(t)
	relay := &relay{address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if far, err := net.Dial("tcp", to); err == nil {
				go relay.pass(near, far)
				go relay.pass(far, near)
			}
		}
	}()
	return relay
}

func (r *relay) pass(from, to net.Conn) {
	buffer := make([]byte, 4096)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			_ = to.Close()
			return
		}
		if !r.silent.Load() {
			_, _ = io.MultiWriter(&r.seen, to).Write(buffer[:n])
		}
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
