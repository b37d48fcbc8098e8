// Package node starts and stops one broker with its listeners. It is the only
// package that knows all the others.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/version"
	"github.com/leveretmq/leveret/netio"
)

// drainTimeout is how long clients get, at a stop, to take their last bytes.
const drainTimeout = 2 * time.Second

// Node is a running broker.
type Node struct {
	// AMQPAddr is where it listens for AMQP.
	AMQPAddr net.Addr

	config Config
	log    *slog.Logger
	dir    *dataDir
	broker *broker.Broker
	engine *netio.Engine
	amqp   *amqp.Server
	// stops undo the steps of Start, last first.
	stops []func() error
}

// Start opens the data directory, recovers what is in it and starts to listen.
func Start(config Config) (*Node, error) {
	n := &Node{config: config, log: cmp.Or(config.Logger, slog.Default())}
	for _, step := range []func() error{n.openBroker, n.listen, n.serveProfiles} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.Stop())
		}
	}
	if config.Ephemeral {
		n.log.Warn("--ephemeral is on: nothing survives a restart")
	} else if config.NoSync {
		n.log.Warn("--no-sync is on: a power loss can lose confirmed messages")
	}
	n.log.Info("Server startup complete", "node", config.NodeName, "version", version.String(), "data_dir", n.dir.path)
	return n, nil
}

func (n *Node) atStop(stop func() error) { n.stops = append(n.stops, stop) }

func (n *Node) openBroker() (err error) {
	c := &n.config
	if n.dir, err = openDataDir(c.DataDir, c.Ephemeral); err != nil {
		return err
	}
	n.atStop(n.dir.close)
	definitions, err := catalog.Open(catalog.Options{Dir: n.dir.catalog, NoSync: c.NoSync, Logger: n.log})
	if err != nil {
		return fmt.Errorf("cannot open the definitions in %s: %w", n.dir.path, err)
	}
	n.atStop(definitions.Close)
	n.broker, err = broker.Open(broker.Options{
		Catalog: definitions, Store: store.Options{Dir: n.dir.messages, Scratch: n.dir.scratch, NoSync: c.NoSync},
		LoopbackUsers: []string{"guest"}, ConsumerTimeout: c.ConsumerTimeout, Logger: n.log,
	})
	if err != nil {
		return fmt.Errorf("cannot open the messages in %s: %w", n.dir.path, err)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		n.broker.Run()
	}()
	n.atStop(func() error {
		n.broker.Interrupt()
		<-stopped
		return n.broker.Close()
	})
	return nil
}

func (n *Node) listen() (err error) {
	c := &n.config
	if n.engine, err = netio.Start(netio.Options{Loops: c.Loops, Logger: n.log, OnPanic: c.OnPanic}); err != nil {
		return err
	}
	n.amqp = amqp.NewServer(amqp.Options{Broker: n.broker, Loops: n.engine.Loops(), ClusterName: c.NodeName, Logger: n.log})
	n.atStop(func() error {
		n.broker.Interrupt()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		_ = n.engine.Stop(ctx) // its only error says that slow clients were cut off
		n.amqp.Close()
		return nil
	})
	listener, err := n.engine.Listen(net.JoinHostPort(c.Bind, strconv.Itoa(int(c.AMQPPort))), nil, n.amqp.Accept)
	if err != nil {
		return fmt.Errorf("cannot listen for AMQP (see --bind and --amqp-port): %w", err)
	}
	n.AMQPAddr = listener.Addr()
	n.log.Info("listening", "protocol", "amqp", "address", n.AMQPAddr.String())
	return nil
}

// Stop closes the clients, syncs everything and unlocks the data directory.
func (n *Node) Stop() error {
	var err error
	for _, stop := range slices.Backward(n.stops) {
		err = errors.Join(err, stop())
	}
	n.stops = nil
	return err
}
