// Package rig serves AMQP, STOMP and OpenWire on loopback from storage that a test chooses,
// such as a simulated disk or tiny segments, which a node has no settings for.
package rig

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/amqp"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/catalog"
	"github.com/leveretmq/leveret/internal/openwire"
	"github.com/leveretmq/leveret/internal/stomp"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netio"
	"github.com/leveretmq/leveret/segment"
)

// Options configure a Rig.
type Options struct {
	// Dirs gives the directories "catalog", "messages" and "scratch". The default is temporary ones.
	Dirs func(name string) segment.FS
	// SegmentSize is that of both logs. The default is 256 KiB.
	SegmentSize int
	// Loops is one by default, so that a blocked loop stops every connection.
	Loops int
	// Now replaces the clock of the broker's background work.
	Now func() int64
	// Authenticator is the broker's option of that name.
	Authenticator func(*auth.Users) auth.Authenticator
	// Logger, if set, gets the log of the front ends.
	Logger *slog.Logger
}

// Rig is a running broker. A panic in it, or any report of damage, fails the test.
type Rig struct {
	*broker.Broker
	Address, URL                  string
	STOMPAddress, OpenWireAddress string
	// Stop can be called again, and is when the test ends.
	Stop func() error

	engine  *netio.Engine
	servers []Server
}

// Server is a front end.
type Server interface {
	Accept(*netio.Conn) netio.Handler
	Close()
}

// Serve gives a front end a port until Stop, and returns its address.
func (r *Rig) Serve(t testing.TB, s Server) string {
	t.Helper()
	listener, err := r.engine.Listen("127.0.0.1:0", nil, s.Accept)
	check(t, err)
	r.servers = append(r.servers, s)
	return listener.Addr().String()
}

// In returns the Dirs of a data directory.
func In(t testing.TB, dir string) func(string) segment.FS {
	return func(name string) segment.FS {
		check(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
		return segment.Dir(filepath.Join(dir, name))
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start starts a broker.
func Start(t testing.TB, opts Options) *Rig {
	t.Helper()
	if opts.Dirs == nil {
		opts.Dirs = In(t, t.TempDir())
	}
	quiet, size := slog.New(slog.DiscardHandler), cmp.Or(opts.SegmentSize, 256<<10)
	definitions, err := catalog.Open(catalog.Options{Dir: opts.Dirs("catalog")})
	check(t, err)
	b, err := broker.Open(broker.Options{Catalog: definitions, Logger: quiet, Now: opts.Now, Authenticator: opts.Authenticator, Store: store.Options{
		Dir: opts.Dirs("messages"), Scratch: opts.Dirs("scratch"), SegmentSize: size, ScratchSize: size,
		Damaged: func(d store.Damage) { t.Errorf("damage was reported: %s: %v", d.Queue, d.Err) },
	}})
	check(t, err)
	engine, err := netio.Start(netio.Options{
		Loops: cmp.Or(opts.Loops, 1), Logger: quiet, OnPanic: func(cause any) { t.Errorf("the broker panicked: %v", cause) },
	})
	check(t, err)
	r, log := &Rig{Broker: b, engine: engine}, cmp.Or(opts.Logger, quiet)
	r.Address = r.Serve(t, amqp.NewServer(amqp.Options{Broker: b, Loops: engine.Loops(), Logger: log}))
	r.URL = "amqp://guest:guest@" + r.Address + "/"
	r.STOMPAddress = r.Serve(t, stomp.NewServer(stomp.Options{Broker: b, Engine: engine, Logger: log}))
	r.OpenWireAddress = r.Serve(t, openwire.NewServer(openwire.Options{Broker: b, Loops: engine.Loops(), Logger: log}))
	var running sync.WaitGroup
	running.Go(b.Run)
	r.Stop = sync.OnceValue(func() error {
		b.Interrupt()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = engine.Stop(ctx) // its only error says that slow clients were cut off
		for _, s := range r.servers {
			s.Close()
		}
		running.Wait()
		return errors.Join(b.Close(), definitions.Close())
	})
	t.Cleanup(func() { _ = r.Stop() }) // a test that cares has asked already
	return r
}
