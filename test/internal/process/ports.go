package process

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/test/internal/target"
)

// The range lies below the ports that Linux and macOS hand out by themselves,
// so no other socket is given one before the broker binds it.
const (
	firstPort = 26000
	portCount = 6000
)

// PortFlags lists the port flag of every listener that is on by default. Each
// gets a free port, so that brokers can run side by side.
var PortFlags = func() (flags []string) {
	for _, e := range config.Endpoints() {
		if e.OnByDefault() {
			flags = append(flags, "--"+e.Flag)
		}
	}
	return append(flags, "--cluster-port")
}()

// FreePorts returns a free port for each of PortFlags. No other test gets them until this one ends.
func FreePorts(t testing.TB) map[string]string {
	t.Helper()
	ports := map[string]string{}
	for _, flag := range PortFlags {
		listener, port := Listen(t)
		target.Must(t, listener.Close())
		ports[flag] = port
	}
	return ports
}

// Listen takes a free loopback port, which no other test gets until this one ends. The caller closes the listener.
func Listen(t testing.TB) (listener net.Listener, port string) {
	t.Helper()
	start := rand.IntN(portCount)
	for i := range portCount {
		port = strconv.Itoa(firstPort + (start+i)%portCount)
		// The UDP port of the same number is a lock that tests in other processes see too.
		claim, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			t.Cleanup(func() { _ = claim.Close() })
			return listener, port
		}
		_ = claim.Close()
	}
	t.Fatalf("none of the %d ports from %d is free", portCount, firstPort)
	return nil, ""
}
