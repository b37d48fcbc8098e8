package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/bridge"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/config"
	"github.com/leveretmq/leveret/internal/control"
	"github.com/leveretmq/leveret/internal/resources"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/internal/version"
	"github.com/leveretmq/leveret/netio"
)

// drainTimeout is how long clients get, at a stop, to take their last bytes.
const drainTimeout = 2 * time.Second

var (
	errRunning = errors.New("the broker is running")
	errStopped = errors.New("the broker is stopped")
	errEnding  = errors.New("the node is shutting down")
)

// app is what lives from start_app to stop_app. It is for whoever holds Node.changing or has entered.
type app struct {
	// ctx ends as soon as a stop is asked for, even if that stop has to wait for another change.
	ctx       context.Context
	broker    *broker.Broker
	resources *resources.Monitor
	engine    *netio.Engine
	management
	bridging
	// servers are the front ends that have been made, by protocol.
	servers map[string]server
	// stops undo the steps of startApp, last first.
	stops undoList
}

func (n *Node) startApp() error {
	n.changing.Lock()
	defer n.changing.Unlock()
	return n.startLocked()
}

func (n *Node) startLocked() error {
	if n.ended {
		return errEnding
	}
	if n.broker != nil || n.cluster == nil { // without a cluster, the first start is yet to come
		return nil
	}
	n.mu.Lock()
	n.state = control.Booting
	n.ctx, n.cancelApp = context.WithCancel(n.ending)
	n.mu.Unlock()
	for _, step := range []func() error{n.openBroker, n.watchResources, n.prepareBridges, n.startManagement, n.startEngine, n.syncListeners, n.startBridges} {
		if err := step(); err != nil {
			return errors.Join(err, n.stopLocked())
		}
	}
	n.setState(control.Running)
	n.cluster.SetRunning(true)
	n.bridges.Refresh() // for what changed in the cluster since they started
	n.serveListeners()
	n.awaitSeeds()
	n.warnOfIdleLinks()
	n.log.Info("Server startup complete", "node", n.config.Name(), "version", version.String(), "data_dir", n.dir.path)
	return nil
}

// awaitSeeds has a node that is still forming its cluster start its app again, should it find one to join.
func (n *Node) awaitSeeds() {
	if !n.cluster.Forming() {
		return
	}
	ctx, ended := n.ctx, make(chan struct{})
	n.stops.add(func() error {
		<-ended
		return nil
	})
	go func() {
		reopen := n.cluster.AwaitSeeds(ctx)
		close(ended)
		if reopen {
			n.restartToJoin(ctx)
		}
	}()
}

// restartToJoin does nothing if the app of that context has been stopped.
func (n *Node) restartToJoin(app context.Context) {
	n.changing.Lock()
	defer n.changing.Unlock()
	if app.Err() != nil {
		return
	}
	n.log.Warn("a listed node has data, so this one stops serving alone; joining it will delete the definitions made here")
	err := n.stopLocked()
	if err == nil {
		err = n.startLocked()
	}
	if err != nil {
		n.log.Error("the broker has not started", "reason", err)
	}
}

func (n *Node) stopApp() error {
	n.interruptApp()
	n.changing.Lock()
	defer n.changing.Unlock()
	n.log.Info("stopping the broker; the process goes on")
	return n.stopLocked()
}

// interruptApp ends a start that waits for other nodes.
func (n *Node) interruptApp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cancelApp()
}

func (n *Node) stopLocked() error {
	n.interruptApp()
	if n.broker != nil {
		n.cluster.HandOver()
		n.cluster.SetRunning(false)
	}
	n.setState(control.Stopped)
	n.closeListeners(func(*listener) bool { return true })
	err := n.stops.run()
	n.app = app{}
	return err
}

func (n *Node) setState(state control.State) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.state = state
}

// enter runs use, and keeps the app from closing meanwhile. Use must not take n.changing.
func (n *Node) enter(use func() error) error {
	n.mu.Lock()
	if n.state != control.Running {
		n.mu.Unlock()
		return errStopped
	}
	n.requests.Add(1)
	n.mu.Unlock()
	defer n.requests.Done()
	return use()
}

func (n *Node) openBroker() error {
	c := n.config
	if err := store.CheckFormat(n.dir.messages); err != nil {
		return fmt.Errorf("cannot open the messages in %s: %w", n.dir.path, err)
	}
	b, err := n.cluster.OpenBroker(n.ctx, broker.Options{
		Store: store.Options{Dir: n.dir.messages, Scratch: n.dir.scratch, NoSync: c.NoSync},
		Seed:  n.seed(), LoopbackUsers: c.LoopbackUsers, ConsumerTimeout: c.ConsumerTimeout, Logger: n.log,
		AnonymousUser: c.AnonymousUser, AnonymousPassword: c.AnonymousPassword, MaxMessageSize: c.MaxMessageSize,
		DefaultQueueType: c.DefaultQueueType, NodeName: c.Name(), Faults: c.Faults,
	})
	if err != nil {
		return err
	}
	n.broker = b
	n.syncFeatures()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		b.Run()
	}()
	n.stops.add(func() error {
		b.Interrupt()
		<-stopped
		return n.cluster.CloseBroker()
	})
	return nil
}

func (n *Node) syncFeatures() {
	for _, name := range config.FeaturePlugins {
		n.broker.SetFeature(broker.Feature(name), n.plugins.On(name))
	}
}

// warnOfIdleLinks explains why messages gather in a queue that a stored shovel or upstream used to empty.
func (n *Node) warnOfIdleLinks() {
	warned := map[broker.Feature]bool{}
	for _, p := range catalog.All[catalog.Parameter](n.broker.Catalog()) {
		plugin := bridge.Needs(p.Component)
		if !n.plugins.On(string(plugin)) && !warned[plugin] {
			warned[plugin] = true
			n.log.Warn("stored links do not run until their plugin is enabled", "plugin", plugin)
		}
	}
}

// seed is empty when there are definitions to load, so that they alone say who may log in.
func (n *Node) seed() []catalog.Definition {
	if n.config.Definitions != "" {
		return []catalog.Definition{}
	}
	s := n.config.Seed
	return []catalog.Definition{
		catalog.VHost{Name: s.VHost, Description: "Default virtual host"},
		catalog.NewUser(s.User, s.Password, s.Tags...),
		catalog.Permission{VHost: s.VHost, User: s.User, Configure: s.Configure, Write: s.Write, Read: s.Read},
	}
}

func (n *Node) watchResources() error {
	n.resources = resources.Start(resources.Options{
		Dir: n.dir.path, Memory: n.config.MemoryLimit, DiskFree: n.config.DiskFreeLimit,
		Alarms: n.cluster, Full: n.broker.DiskFull, Busy: n.broker.Busy(), Logger: n.log,
	})
	n.stops.add(func() error {
		n.resources.Stop()
		return nil
	})
	return nil
}

func (n *Node) startEngine() (err error) {
	c := n.config
	n.engine, err = netio.Start(netio.Options{
		Loops: c.Loops, MaxConnections: c.MaxConnections, StreamDelay: c.StreamDelay, MayBusyPoll: c.mayBusyPoll, Logger: n.log, OnPanic: c.OnPanic,
	})
	if err != nil {
		return err
	}
	n.servers = map[string]server{}
	n.stops.add(func() error {
		n.broker.Interrupt()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		_ = n.engine.Stop(ctx) // its only error says that slow clients were cut off
		n.requests.Wait()
		for _, s := range n.servers {
			if s.close != nil {
				s.close()
			}
		}
		return nil
	})
	return nil
}

func (n *Node) clusterName() string { return n.admin.Operator().ClusterName() }
