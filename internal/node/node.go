// Package node starts and stops one broker with its listeners. It is the only
// package that knows all the others.
//
// A node has two life cycles, as RabbitMQ's has. The process holds the lock on the data
// directory, the control socket and its place in a cluster. The app, which stop_app ends and start_app
// begins again, is the broker and all that serves it.
//
// Invariants:
//   - Starts, stops and changes of plugins or limits happen one at a time.
//   - No request is inside the app when its broker closes.
//   - A start that fails leaves nothing open.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
)

// Options configure a Node.
type Options struct {
	*config.Config
	Logger *slog.Logger
	// SocketDir is where the socket for ctl goes. Without it there is none.
	SocketDir string
	// OnPanic, if set, is called for a panic that has ended a connection.
	OnPanic func(any)

	// logOutput is what Logger writes to, if the node is a process's own.
	logOutput *logOutput
	// interrupt, if set, ends the node's waits for others.
	interrupt context.Context
	// mayBusyPoll is for netio. A node inside another program leaves the spare CPU time to that.
	mayBusyPoll func() bool
}

// Node is a broker's process.
type Node struct {
	config  Options
	log     *slog.Logger
	started time.Time
	dir     *dataDir
	// exits undo the steps of Start, last first.
	exits undoList
	// ending is done once the process has been asked to end.
	ending context.Context
	end    context.CancelFunc
	// cluster is set before the first app starts.
	cluster     *cluster.Cluster
	clusterPort atomic.Pointer[net.TCPAddr]

	changing sync.Mutex
	app
	// chosenPorts has the free port that each address with port 0 got, so that it gets the same again.
	chosenPorts map[[2]string]string
	ended       bool

	mu    sync.Mutex
	state control.State
	// cancelApp ends the context of the app that is starting or running.
	cancelApp context.CancelFunc
	plugins   config.Plugins
	listeners []*listener
	requests  sync.WaitGroup // inside the app; added to only while state is Running
}

type undoList []func() error

func (u *undoList) add(undo func() error) { *u = append(*u, undo) }

func (u *undoList) run() (err error) {
	for _, undo := range slices.Backward(*u) {
		err = errors.Join(err, undo())
	}
	*u = nil
	return err
}

// Start opens the data directory, recovers what is in it and starts to listen.
func Start(options Options) (*Node, error) {
	n := &Node{
		config: options, log: cmp.Or(options.Logger, slog.Default()), started: time.Now(), state: control.Booting,
		chosenPorts: map[[2]string]string{}, cancelApp: func() {},
	}
	n.ending, n.end = context.WithCancel(cmp.Or(options.interrupt, context.Background()))
	for _, warning := range options.Warnings {
		n.log.Warn(warning)
	}
	if options.Ephemeral {
		n.log.Warn("--ephemeral is on: nothing survives a restart")
	} else if options.NoSync {
		n.log.Warn("--no-sync is on: a power loss can lose confirmed messages")
	}
	if options.Faults {
		n.log.Warn("--faults is on: an administrator can have publishes refused and connections dropped")
	}
	for _, step := range []func() error{n.lockDataDir, n.checkSettings, n.serveControl, n.writePID, n.serveProfiles, n.openCluster, n.boot} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.Stop())
		}
	}
	return n, nil
}

// boot leaves the process up without its app if the operator is needed, or has stepped in.
func (n *Node) boot() error {
	err := n.startApp()
	if errors.Is(err, cluster.ErrForgotten) || errors.Is(err, context.Canceled) {
		n.log.Error("the broker has not started", "reason", err)
		return nil
	}
	return err
}

// Stop closes the clients, syncs everything and unlocks the data directory.
func (n *Node) Stop() error {
	n.end()
	n.changing.Lock()
	n.ended = true
	err := n.stopLocked()
	n.changing.Unlock()
	return errors.Join(err, n.exits.run())
}

func (n *Node) lockDataDir() (err error) {
	n.dir, err = openDataDir(n.config.DataDir, n.config.Ephemeral)
	if err != nil {
		return err
	}
	n.exits.add(n.dir.close)
	n.plugins, err = n.config.ReadPlugins(n.dir.path)
	return err
}

// checkSettings comes once the plugins are known, and before any port opens.
func (n *Node) checkSettings() error {
	if err := n.config.Check(n.plugins); err != nil {
		return err
	}
	for _, note := range n.config.Notes {
		n.log.Info(note)
	}
	if slices.Contains(n.config.Mechanisms, "EXTERNAL") && !n.plugins.On(config.CertificateLoginPlugin) {
		n.log.Warn("EXTERNAL is not offered until the plugin " + config.CertificateLoginPlugin + " is enabled")
	}
	return nil
}

func (n *Node) writePID() error {
	path := n.config.PIDFile
	if path == "" {
		return nil
	}
	if err := os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644); err != nil {
		return fmt.Errorf("cannot write the pid file: %w", err)
	}
	n.exits.add(func() error {
		_ = os.Remove(path) // an init script may have been quicker
		return nil
	})
	return nil
}
