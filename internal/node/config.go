package node

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Config is all that can be set about a node.
type Config struct {
	DataDir string
	// Ephemeral keeps nothing across a restart, and leaves nothing on disk.
	Ephemeral bool
	NoSync    bool
	NodeName  string

	// Bind is the address of every listener. A port of zero gets a free one.
	Bind     string
	AMQPPort uint16

	// Loops is the number of event loops; zero is one for each core.
	Loops           int
	ConsumerTimeout time.Duration
	// PprofPort, if not zero, serves Go's profiles on loopback.
	PprofPort uint16

	Logger *slog.Logger
	// OnPanic, if set, hears of a panic that has ended a connection.
	OnPanic func(any)
}

// DefaultConfig returns what `leveret serve` uses where no flag says otherwise.
func DefaultConfig() Config {
	host, _ := os.Hostname() // without one the name is just "rabbit@"
	short, _, _ := strings.Cut(host, ".")
	return Config{DataDir: "leveret-data", NodeName: "rabbit@" + short, Bind: "127.0.0.1", AMQPPort: 5672}
}

// AddFlags binds the settings to command-line flags, with their present values as the defaults.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.DataDir, "data-dir", c.DataDir, "directory for definitions and messages")
	flags.BoolVar(&c.Ephemeral, "ephemeral", c.Ephemeral, "keep nothing: use a temporary directory and remove it at exit")
	flags.BoolVar(&c.NoSync, "no-sync", c.NoSync, "confirm without waiting for the disk; a power loss can then lose confirmed messages")
	flags.StringVar(&c.NodeName, "node-name", c.NodeName, "name of this node")
	flags.StringVar(&c.Bind, "bind", c.Bind, "address for every listener; 0.0.0.0 or :: for all interfaces")
	flags.Uint16Var(&c.AMQPPort, "amqp-port", c.AMQPPort, "port for AMQP 0-9-1; 0 picks a free one")
	flags.IntVar(&c.Loops, "loops", c.Loops, "number of event loops (default one for each core)")
	flags.DurationVar(&c.ConsumerTimeout, "consumer-timeout", c.ConsumerTimeout, "close a channel that leaves a delivery unacknowledged this long (default never)")
	flags.Uint16Var(&c.PprofPort, "pprof-port", c.PprofPort, "serve Go profiles on this port of 127.0.0.1 (default off)")
}
