package netio

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errStopped = fmt.Errorf("netio: engine stopped: %w", net.ErrClosed)
	errFull    = errors.New("netio: too many connections")
)

// Options configures an Engine. The zero value is valid.
type Options struct {
	// Loops is the number of event loops; zero means GOMAXPROCS.
	Loops int
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// MaxConnections counts handshaking and closing connections too; zero means no limit.
	MaxConnections int
	// StreamDelay, if not zero, is how long a loop with frequent work pauses when it runs out, so that input gathers.
	StreamDelay time.Duration
	// MayBusyPoll, if set, is asked every few seconds whether a loop with frequent work may poll for it instead of sleeping.
	MayBusyPoll func() bool
	// OnPanic, if set, is called on the loop with each panic recovered there.
	OnPanic func(any)
}

// Engine is a set of event loops and the listeners that feed them.
type Engine struct {
	options  Options
	timeouts timeouts
	loops    []*Loop

	stopping   context.Context // ends when Stop begins
	beginStop  context.CancelFunc
	stopOnce   sync.Once
	stopResult error

	mu        sync.Mutex // also orders reserve against beginStop
	listeners map[*Listener]struct{}

	connections atomic.Int64
	admitting   sync.WaitGroup // connections that have not reached a loop yet
	openConns   sync.WaitGroup // connections that hold descriptors

	refusals, handshakeFailures throttledLog
}

// Start starts the loops. The caller must Stop them.
func Start(options Options) (*Engine, error) {
	if options.Loops <= 0 {
		options.Loops = runtime.GOMAXPROCS(0)
	}
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	e := &Engine{options: options, timeouts: defaultTimeouts, listeners: map[*Listener]struct{}{}}
	e.stopping, e.beginStop = context.WithCancel(context.Background())
	for index := range options.Loops {
		loop := newLoop(e, index)
		err := startPoller(loop)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("netio: start loop: %w", err), e.Stop(context.Background()))
		}
		e.loops = append(e.loops, loop)
	}
	return e, nil
}

// Loops returns the number of loops.
func (e *Engine) Loops() int { return len(e.loops) }

// Stop closes the listeners, calls Shutdown on every handler and waits for the
// connections to close. If ctx ends first, it aborts the rest and returns ctx's
// error. Either way the loops have ended when it returns, so it must not be
// called from one. Later calls return the first call's result.
func (e *Engine) Stop(ctx context.Context) error {
	e.stopOnce.Do(func() { e.stopResult = e.stop(ctx) })
	return e.stopResult
}

func (e *Engine) stop(ctx context.Context) error {
	e.mu.Lock()
	e.beginStop()
	listeners := slices.Collect(maps.Keys(e.listeners))
	e.mu.Unlock()

	var err error
	for _, listener := range listeners {
		err = errors.Join(err, listener.Close())
	}
	e.admitting.Wait()
	e.onEveryLoop((*Loop).shutdownAll)

	gone := make(chan struct{})
	go func() {
		e.openConns.Wait()
		close(gone)
	}()
	select {
	case <-gone:
	case <-ctx.Done():
		if e.connections.Load() > 0 {
			err = errors.Join(err, ctx.Err())
		}
	}
	e.onEveryLoop((*Loop).abortAll)
	<-gone
	e.onEveryLoop(func(*Loop) {}) // whatever Closed posted has now run
	for _, loop := range e.loops {
		err = errors.Join(err, loop.stop())
	}
	return err
}

// onEveryLoop runs f on each loop and waits for it.
func (e *Engine) onEveryLoop(f func(*Loop)) {
	var running sync.WaitGroup
	for _, loop := range e.loops {
		running.Add(1)
		loop.Post(TaskFunc(func() {
			defer running.Done()
			f(loop)
		}))
	}
	running.Wait()
}

// reserve counts a new connection. On success the caller owes one admitting.Done and one release.
func (e *Engine) reserve() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping.Err() != nil {
		return errStopped
	}
	if limit := e.options.MaxConnections; limit > 0 && e.connections.Load() >= int64(limit) {
		return errFull
	}
	e.connections.Add(1)
	e.admitting.Add(1)
	e.openConns.Add(1)
	return nil
}

func (e *Engine) release() {
	e.connections.Add(-1)
	e.openConns.Done()
}

// cancelReservation is for a connection that will not reach a loop.
func (e *Engine) cancelReservation() {
	e.release()
	e.admitting.Done()
}
