package clustertest

import (
	"net"
	"sync"
	"testing"

	"github.com/leveretmq/leveret/test/internal/target"
)

// network has a relay in front of each node's cluster port. It knows a dialler by the address that it comes from.
type network struct {
	t testing.TB

	mu      sync.Mutex
	healed  sync.Cond
	severed map[[2]string]bool
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t, severed: map[[2]string]bool{}}
	n.healed.L = &n.mu
	t.Cleanup(n.heal)
	return n
}

func (n *network) cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.severed[[2]string{from, to}] = true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.severed)
	n.healed.Broadcast()
}

func (n *network) awaitOpen(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.severed[[2]string{from, to}] {
		n.healed.Wait()
	}
}

// relayTo returns the address of a new relay.
func (n *network) relayTo(node *Node) string {
	listener, err := net.Listen("tcp", node.IP+":0")
	target.Must(n.t, err)
	n.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(near, node)
		}
	}()
	return listener.Addr().String()
}

func (n *network) relay(near net.Conn, node *Node) {
	dialler := near.RemoteAddr().(*net.TCPAddr).IP.String()
	n.awaitOpen(dialler, node.IP)
	far, err := net.Dial("tcp", node.ClusterAddr)
	if err != nil {
		_ = near.Close()
		return
	}
	go n.pass(far, near, node.IP, dialler)
	n.pass(near, far, dialler, node.IP)
}

func (n *network) pass(in, out net.Conn, from, to string) {
	defer func() { _ = out.Close() }()
	buffer := make([]byte, 128<<10)
	for {
		size, err := in.Read(buffer)
		n.awaitOpen(from, to) // even the news of a close does not cross a cut
		if _, unwritten := out.Write(buffer[:size]); err != nil || unwritten != nil {
			return
		}
	}
}
