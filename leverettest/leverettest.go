// Package leverettest starts a real broker inside a Go test, and makes it misbehave on demand.
package leverettest

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/node"
)

// Broker is a running broker. It is safe for concurrent use.
type Broker struct {
	// AMQPURL logs in as guest.
	AMQPURL string
	// HTTPURL is the root of the management API and the console, with no login and no trailing slash.
	HTTPURL string
	// OpenWireURL is for ActiveMQ's JMS clients.
	OpenWireURL string
	// STOMPAddr is the host and port for STOMP. Over WebSocket it is at /ws of HTTPURL.
	STOMPAddr string

	t      testing.TB
	node   *node.Node
	faults atomic.Int64 // how many have been injected
}

// Start starts a broker on free loopback ports, and stops it when the test ends. Many can run at once.
func Start(t testing.TB) *Broker {
	t.Helper()
	settings := config.Default()
	settings.DataDir = t.TempDir()
	settings.FreePorts = true
	settings.Loops = 2
	settings.Faults = true
	_ = settings.Cluster.Port.Set("off") // which is a valid value
	n, err := node.Start(node.Options{
		Config:  settings,
		Logger:  slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		OnPanic: func(cause any) { t.Errorf("leverettest: the broker panicked: %v", cause) },
	})
	if err != nil {
		t.Fatalf("leverettest: %v", err)
	}
	t.Cleanup(func() {
		if err := n.Stop(); err != nil {
			t.Errorf("leverettest: %v", err)
		}
	})
	return &Broker{
		AMQPURL:     "amqp://guest:guest@" + n.Addr("amqp").String() + "/",
		OpenWireURL: "tcp://" + n.Addr("openwire").String(),
		STOMPAddr:   n.Addr("stomp").String(),
		HTTPURL:     "http://" + n.Addr("http").String(),
		t:           t,
		node:        n,
	}
}
