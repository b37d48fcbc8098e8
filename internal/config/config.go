// Package config gathers a node's settings from flags, the environment and
// rabbitmq.conf files, each of which overrides the next.
//
// Invariants:
//   - A setting is applied, or reported in Notes or Warnings, or is an error that says where it came from.
//   - A setting that changes access, where data goes or who can connect is applied or is an error.
//   - No error or warning repeats a password.
package config

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/leveretmq/leveret/internal/mesh"
	"github.com/leveretmq/leveret/internal/resources"
)

// Config is all that can be set about a node.
type Config struct {
	DataDir string
	// dataInHome says that nothing named DataDir, which is in the home directory.
	dataInHome bool
	// Ephemeral keeps nothing across a restart, and leaves nothing on disk.
	Ephemeral bool
	NoSync    bool
	// NodeName is empty unless one was chosen. See Name.
	NodeName    string
	LongNames   bool
	ClusterName string
	Cluster     Cluster

	// Bind is the address of every listener that has none of its own.
	Bind string
	// FreePorts replaces every default port with a free one.
	FreePorts bool
	// Listeners has an entry for each of Endpoints.
	Listeners map[string]*Listener
	// AllProtocols gives rabbitmq-server the ports of `leveret serve`, unless there is a list of plugins.
	AllProtocols bool
	// onlyAsked opens only the ports that RabbitMQ would. With tlsOnlyAsked a certificate opens none.
	onlyAsked, tlsOnlyAsked bool
	// TLS is for every protocol that has no settings of its own. See TLSFor.
	TLS                                       TLS
	managementTLS, prometheusTLS, webStompTLS TLS
	HTTP                                      HTTP
	Metrics                                   Metrics
	// Plugins overrides which are on by default. What rabbitmq-plugins has recorded overrides it in turn.
	Plugins  map[string]bool
	refusals []pluginRefusal

	// Seed is what an empty data directory starts with, unless there are Definitions.
	Seed Seed
	// Definitions is a file, or a directory of files, to import at each start.
	Definitions string
	// SkipUnchangedDefinitions imports them only if they differ from those of the last import.
	SkipUnchangedDefinitions bool
	LoopbackUsers            []string
	// AnonymousUser and AnonymousPassword stand in for a client that gives no credentials.
	AnonymousUser, AnonymousPassword string
	// StompUser and StompPassword do so for STOMP.
	StompUser, StompPassword string
	// Mechanisms are the SASL mechanisms to offer. Nil is all.
	Mechanisms []string
	// LoginFromCN makes a certificate's common name its user, and not its distinguished name.
	LoginFromCN bool
	// StompOrigins are the other sites whose pages may use STOMP over WebSocket.
	StompOrigins []string
	// StompVHost and StompMaxBody, if set, replace the default vhost and lower MaxMessageSize for STOMP.
	StompVHost   string
	StompMaxBody int

	MaxMessageSize   int
	DefaultQueueType string

	Heartbeat, HandshakeTimeout, ConsumerTimeout time.Duration
	ChannelMax                                   uint16
	FrameMax                                     uint32

	MemoryLimit, DiskFreeLimit resources.Limit
	MaxConnections             int
	// totalMemory, if set, is what a limit that is a share is a share of.
	totalMemory resources.Limit

	// Loops is the number of event loops; zero is one for each core.
	Loops int
	// StreamDelay is how long a busy event loop pauses, so that input gathers. Zero is never.
	StreamDelay time.Duration
	// PprofPort, if not zero, serves Go's profiles on loopback.
	PprofPort uint16
	Log       Log
	PIDFile   string
	// Faults lets administrators order faults.
	Faults bool

	// Files are those that were read. Notes name the tuning in them that has no effect, and Warnings what may be a mistake.
	Files, Notes, Warnings []string
}

// Seed is a vhost and a user who may use it.
type Seed struct {
	VHost, User, Password  string
	Tags                   []string
	Configure, Write, Read string
}

// Log says what is logged, and where.
type Log struct {
	Level slog.Level
	JSON  bool
	// File is relative to Dir. With no file, or with Console, the log goes to standard error.
	File, Dir string
	Console   bool
}

// Default returns what `leveret serve` uses where nothing says otherwise.
func Default() *Config {
	c := &Config{
		DataDir: "leveret-data", Bind: "127.0.0.1", Listeners: map[string]*Listener{}, Plugins: map[string]bool{},
		Seed:          Seed{"/", "guest", "guest", []string{"administrator"}, ".*", ".*", ".*"},
		LoopbackUsers: []string{"guest"},
		Cluster:       Cluster{Silence: mesh.MinSilence},
		Heartbeat:     time.Minute, HandshakeTimeout: 10 * time.Second, ChannelMax: 2047, FrameMax: 128 << 10,
		MemoryLimit: resources.DefaultMemory, DiskFreeLimit: resources.DefaultDiskFree, MaxConnections: 1_000_000,
	}
	for _, e := range Endpoints() {
		c.Listeners[e.Name] = &Listener{}
	}
	return c
}

// InBytes turns a share of memory into a size, if the settings say how much memory there is.
func (c *Config) InBytes(limit resources.Limit) resources.Limit {
	if c.totalMemory.Bytes == 0 || limit.Bytes != 0 {
		return limit
	}
	return resources.Limit{Bytes: int64(limit.Share * float64(c.totalMemory.Bytes))}
}

// Name returns the node's full name.
func (c *Config) Name() string { return FullName(c.NodeName, c.LongNames) }

// FullName completes a node name as RabbitMQ does: the default is "rabbit", and the default host is this one.
func FullName(name string, long bool) string {
	if strings.Contains(name, "@") {
		return name
	}
	if name == "" {
		name = "rabbit"
	}
	host, _ := os.Hostname() // without one the name ends in "@"
	if !long {
		host, _, _ = strings.Cut(host, ".")
	}
	return name + "@" + host
}

// AddFlags binds settings to flags, with their present values as the defaults.
// Each is also the variable LEVERET_<FLAG> and the key leveret.<flag>.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.DataDir, "data-dir", c.DataDir, "directory for definitions and messages")
	flags.BoolVar(&c.Ephemeral, "ephemeral", c.Ephemeral, "keep nothing: use a temporary directory and remove it at exit")
	flags.BoolVar(&c.NoSync, "no-sync", c.NoSync, "confirm without waiting for the disk; a power loss can then lose confirmed messages")
	flags.StringVar(&c.NodeName, "node-name", c.NodeName, "name by which ctl finds this node (default rabbit@<short host name>)")
	flags.StringVar(&c.Definitions, "load-definitions", c.Definitions, "definitions file, or directory of them, to import at start")
	flags.StringVar(&c.PIDFile, "pid-file", c.PIDFile, "file to hold the process id while the broker runs")

	flags.StringVar(&c.Bind, "bind", c.Bind, "address for every listener; 0.0.0.0 or :: for all interfaces")
	flags.BoolVar(&c.FreePorts, "free-ports", c.FreePorts, "use a free port in place of every default one")
	flags.BoolVar(&c.AllProtocols, "all-protocols", c.AllProtocols, "as rabbitmq-server with no list of plugins, open the ports that leveret serve does")
	for _, e := range Endpoints() {
		flags.Var(c.Listeners[e.Name], e.Flag, e.usage())
	}
	flags.StringSliceVar(&c.StompOrigins, "stomp-origins", c.StompOrigins, "other sites whose pages may use STOMP over WebSocket, such as localhost:3000,*.example.com")
	flags.StringVar(&c.TLS.CertFile, "tls-cert", c.TLS.CertFile, "PEM file with the certificate and its chain; turns TLS on")
	flags.StringVar(&c.TLS.KeyFile, "tls-key", c.TLS.KeyFile, "PEM file with the private key (default the certificate's file)")
	flags.StringVar(&c.TLS.CAFile, "tls-ca", c.TLS.CAFile, "PEM file with the authorities that sign client certificates")
	flags.Var(&clientAuthFlag{&c.TLS}, "tls-client-cert", "whether clients show a certificate: none, optional or required")

	c.Cluster.addFlags(flags)

	flags.Var(&c.MemoryLimit, "memory-limit", "block publishers above this much memory: a size, or a share of all memory")
	flags.Var(&c.DiskFreeLimit, "disk-free-limit", "block publishers below this much free disk: a size, or a multiple of all memory")
	flags.IntVar(&c.MaxConnections, "max-connections", c.MaxConnections, "most client connections at once; 0 for no limit")
	flags.DurationVar(&c.ConsumerTimeout, "consumer-timeout", c.ConsumerTimeout, "close a channel that leaves a delivery unacknowledged this long (default never)")
	flags.IntVar(&c.Loops, "loops", c.Loops, "number of event loops (default one for each core)")
	flags.DurationVar(&c.StreamDelay, "stream-delay", c.StreamDelay, "pause between reads under frequent small writes, which saves CPU and adds that much latency")
	flags.Uint16Var(&c.PprofPort, "pprof-port", c.PprofPort, "serve Go profiles on this port of 127.0.0.1 (default off)")
	flags.BoolVar(&c.Faults, "faults", c.Faults, "let administrators order faults, for resilience tests")

	flags.Var(&levelFlag{&c.Log.Level}, "log-level", "least level to log: debug, info, warning, error or none")
	flags.Var(&formatFlag{&c.Log.JSON}, "log-format", "text or json")
	flags.StringVar(&c.Log.File, "log-file", c.Log.File, "log to this file and not to standard error; SIGHUP reopens it")
}
