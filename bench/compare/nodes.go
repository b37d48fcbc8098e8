package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	ownName   = "Leveret"
	readyLine = "Server startup complete"
)

// brokers names some brokers, in the terms of bench's flags.
type brokers struct{ urls, pids, otherNodes []string }

// nodes is Leveret: a lone node, and a cluster of two for the loads that need another node.
type nodes struct {
	lone, cluster brokers

	options  *options
	dir      string
	lastPort int
	ctx      context.Context // the nodes run until it ends
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// node is one process.
type node struct {
	pid, log string
	exited   chan struct{}
}

func startNodes(ctx context.Context, o *options) (*nodes, error) {
	dir, err := os.MkdirTemp("", "leveret-compare-")
	if err != nil {
		return nil, err
	}
	n := &nodes{options: o, dir: dir, lastPort: o.firstPort - 1}
	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx)) // an interrupted load still has queues to delete
	if err := errors.Join(n.startLone(), n.startCluster()); err != nil {
		n.stop()
		return nil, err
	}
	return n, nil
}

func (n *nodes) stop() {
	n.cancel()
	n.running.Wait()
	_ = os.RemoveAll(n.dir) // it is only a temporary directory
}

func (n *nodes) nextAddress() string {
	n.lastPort++
	return fmt.Sprint("127.0.0.1:", n.lastPort)
}

func own(values ...string) []string {
	for i, value := range values {
		values[i] = ownName + "=" + value
	}
	return values
}

func (n *nodes) startLone() error {
	amqp, http, stomp, openWire := n.nextAddress(), n.nextAddress(), n.nextAddress(), n.nextAddress()
	flags := []string{"--amqp-port", amqp, "--http-port", http, "--stomp-port", stomp, "--openwire-port", openWire, "--cluster-port", "off"}
	n.lone.urls = own("amqp://"+amqp, "http://"+http, "ws://"+http+"/ws", "stomp://"+stomp, "tcp://"+openWire)
	if o := n.options; o.tlsCert != "" {
		amqps := n.nextAddress()
		flags = append(flags, "--tls-cert", o.tlsCert, "--tls-key", cmp.Or(o.tlsKey, o.tlsCert), "--amqps-port", amqps,
			"--https-port", "off", "--stomps-port", "off", "--openwires-port", "off")
		n.lone.urls = append(n.lone.urls, own("amqps://"+amqps)...)
	}
	lone, err := n.launch("lone", flags...)
	if err != nil {
		return err
	}
	n.lone.pids = own(lone.pid)
	return lone.awaitReady()
}

func (n *nodes) startCluster() error {
	nearAMQP, farAMQP, nearPeer, farPeer := n.nextAddress(), n.nextAddress(), n.nextAddress(), n.nextAddress()
	cookie := filepath.Join(n.dir, "cookie")
	if err := os.WriteFile(cookie, []byte(rand.Text()), 0o600); err != nil {
		return err
	}
	shared := []string{
		"--cookie-file", cookie, "--cluster-nodes", n.name("near") + "@" + nearPeer + "," + n.name("far") + "@" + farPeer,
		"--http-port", "off", "--stomp-port", "off", "--openwire-port", "off",
	}
	near, err := n.launch("near", append(shared, "--amqp-port", nearAMQP, "--cluster-port", nearPeer, "--no-queues")...)
	if err != nil {
		return err
	}
	far, err := n.launch("far", append(shared, "--amqp-port", farAMQP, "--cluster-port", farPeer)...)
	if err != nil {
		return err
	}
	n.cluster = brokers{urls: own("amqp://" + nearAMQP), pids: own(near.pid, far.pid), otherNodes: own("amqp://" + farAMQP)}
	return errors.Join(near.awaitReady(), far.awaitReady())
}

// name includes a port, so that runs side by side do not share a socket for ctl.
func (n *nodes) name(role string) string {
	return fmt.Sprint("compare-", n.options.firstPort, "-", role)
}

func (n *nodes) launch(role string, flags ...string) (*node, error) {
	dir := filepath.Join(n.dir, role)
	log, err := os.Create(dir + ".log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the node has its own copy
	args := []string{n.options.binary, "serve", "--node-name", n.name(role) + "@127.0.0.1", "--data-dir", dir}
	cmd := command(n.ctx, n.options.brokerCPU, append(args, flags...)...)
	cmd.Stderr = log
	// Like a peer, it has a session of its own. Linux may share CPU by session, and Ctrl-C must leave it up for the cleaning.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	started := &node{pid: strconv.Itoa(cmd.Process.Pid), log: log.Name(), exited: make(chan struct{})}
	n.running.Go(func() {
		_ = cmd.Wait() // the loads report a node that has gone
		close(started.exited)
	})
	return started, nil
}

func (n *node) awaitReady() error {
	timeout := time.After(patience)
	for {
		over := true
		select {
		case <-n.exited:
		case <-timeout:
		case <-time.After(20 * time.Millisecond):
			over = false
		}
		log, err := os.ReadFile(n.log)
		switch {
		case err != nil:
			return err
		case over:
			return fmt.Errorf("a node did not start:\n%s", log)
		case bytes.Contains(log, []byte(readyLine)):
			return nil
		}
	}
}
