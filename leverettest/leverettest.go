// Package leverettest starts a real broker inside a Go test.
package leverettest

import (
	"log/slog"
	"testing"

	"github.com/leveretmq/leveret/internal/node"
)

// Broker is a running broker.
type Broker struct {
	// AMQPURL logs in as guest.
	AMQPURL string
}

// Start starts a broker on free loopback ports, and stops it when the test ends. Many can run at once.
func Start(t testing.TB) *Broker {
	t.Helper()
	config := node.DefaultConfig()
	config.DataDir, config.AMQPPort, config.Loops = t.TempDir(), 0, 2
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	config.OnPanic = func(cause any) { t.Errorf("leverettest: the broker panicked: %v", cause) }
	n, err := node.Start(config)
	if err != nil {
		t.Fatalf("leverettest: %v", err)
	}
	t.Cleanup(func() {
		if err := n.Stop(); err != nil {
			t.Errorf("leverettest: %v", err)
		}
	})
	return &Broker{AMQPURL: "amqp://guest:guest@" + n.AMQPAddr.String() + "/"}
}
