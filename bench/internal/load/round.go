package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/bench/internal/client"
	"github.com/leveretmq/leveret/bench/internal/report"
	"github.com/leveretmq/leveret/frame"
)

// Progress lets another goroutine watch a round.
type Progress struct {
	phase atomic.Value
	done  atomic.Int64
}

// Read returns what the round is doing, and a count of its work that only rises.
func (p *Progress) Read() (phase string, done int64) {
	phase, _ = p.phase.Load().(string)
	return phase, p.done.Load()
}

var epoch = time.Now()

// clock returns monotonic time.
func clock() time.Duration { return time.Since(epoch) }

// round is one run of a load. Its first failure ends ctx, and with it every
// connection and goroutine.
type round struct {
	ctx       context.Context
	fail      context.CancelCauseFunc
	target    Target
	transport transport
	progress  *Progress
	prefix    string // makes names unique; short, as every message carries one
	tasks     sync.WaitGroup
	trace     report.Trace

	queues, exchanges []string // to delete at the end
}

// Run runs one round of a valid load. Its error is a Lack if the target cannot run it.
func (l Load) Run(ctx context.Context, target Target, progress *Progress) (report.Sample, report.Trace, error) {
	target, err := target.through(l.protocol)
	if err != nil {
		return nil, report.Trace{}, err
	}
	r := &round{target: target, transport: l.transport, progress: progress, prefix: "bench." + rand.Text()[:4] + "."}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	r.enter("setting up")
	sample, err := l.run(r, l.Spec)
	if cause := context.Cause(r.ctx); cause != nil {
		err = cause // any other error is only its consequence
	}
	r.fail(nil)
	r.tasks.Wait()
	r.enter("cleaning up")
	if cleanupErr := r.cleanUp(context.WithoutCancel(ctx)); cleanupErr != nil {
		err = errors.Join(err, fmt.Errorf("could not delete %s*: %w", r.prefix, cleanupErr))
	}
	return sample, r.trace, err
}

func (r *round) enter(phase string) { r.progress.phase.Store(phase) }

// spawn runs a task whose failure fails the round. group counts it until it succeeds.
func (r *round) spawn(group *atomic.Int64, task func() error) {
	group.Add(1)
	r.tasks.Go(func() {
		if err := task(); err != nil {
			r.fail(err)
			return
		}
		group.Add(-1)
	})
}

func (r *round) dial() (*client.Conn, error) {
	if r.target.Bare {
		return client.DialBare(r.ctx, r.target.Address, r.target.Timeout)
	}
	return client.Dial(r.ctx, r.target.Address, r.target.Timeout)
}

// withConn lends use a connection of its own. It outlives a failure of the round,
// or a declaration still in flight could land after the cleaning up.
func (r *round) withConn(use func(*client.Conn) error) error {
	if r.target.Bare || !r.target.HasAMQP() {
		return nil // a relay has nothing to declare, and STOMP makes its own queues
	}
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	conn, err := client.Dial(context.WithoutCancel(r.ctx), r.target.Address, r.target.Timeout)
	if err != nil {
		return err
	}
	if err := use(conn); err != nil {
		conn.Abort()
		return err
	}
	return conn.Close()
}

func (r *round) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

var errStalled = errors.New("no progress")

// await waits until done. It gives up once work has not changed for the target's
// timeout plus grace.
func (r *round) await(done func() bool, work func() int64, grace time.Duration) error {
	const poll = 5 * time.Millisecond
	last, since := work(), clock()
	for !done() {
		if now := work(); now != last {
			last, since = now, clock()
		} else if patience := r.target.Timeout + grace; clock()-since > patience {
			return fmt.Errorf("%w for %v", errStalled, patience)
		}
		if err := r.sleep(poll); err != nil {
			return err
		}
	}
	return nil
}

// join waits for the tasks of a group to succeed.
func (r *round) join(group *atomic.Int64) error {
	return r.await(func() bool { return group.Load() == 0 }, r.progress.done.Load, 0)
}

// declareQueues declares n durable queues that end with the round.
func (r *round) declareQueues(label string, n int, arguments frame.Table) ([]string, error) {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(r.prefix, label, i)
	}
	return names, r.withConn(func(conn *client.Conn) error {
		return conn.CallAll(r.ctx, n, func(i int) client.Method {
			r.queues = append(r.queues, names[i])
			r.progress.done.Add(1)
			return &frame.QueueDeclare{Queue: names[i], Durable: true, Arguments: arguments}
		}, frame.IDQueueDeclareOk)
	})
}

// declareExchange declares an exchange that ends with the round, and makes the
// bindings to it.
func (r *round) declareExchange(declare frame.ExchangeDeclare, bindings []frame.QueueBind) error {
	return r.withConn(func(conn *client.Conn) error {
		r.exchanges = append(r.exchanges, declare.Exchange)
		declare.Durable = true
		if err := conn.Call(&declare, frame.IDExchangeDeclareOk); err != nil {
			return err
		}
		return conn.CallAll(r.ctx, len(bindings), func(i int) client.Method {
			bindings[i].Exchange = declare.Exchange
			return &bindings[i]
		}, frame.IDQueueBindOk)
	})
}

// cleanUp uses a new connection, since the round's own may be blocked or broken.
func (r *round) cleanUp(ctx context.Context) error {
	if len(r.queues)+len(r.exchanges) == 0 {
		return nil
	}
	conn, err := client.Dial(ctx, r.target.Address, r.target.Timeout)
	if err != nil {
		return err
	}
	defer conn.Abort()
	if err := conn.CallAll(ctx, len(r.queues), func(i int) client.Method {
		r.progress.done.Add(1)
		return &frame.QueueDelete{Queue: r.queues[i]}
	}, frame.IDQueueDeleteOk); err != nil {
		return err
	}
	if err := conn.CallAll(ctx, len(r.exchanges), func(i int) client.Method {
		return &frame.ExchangeDelete{Exchange: r.exchanges[i]}
	}, frame.IDExchangeDeleteOk); err != nil {
		return err
	}
	return conn.Close()
}
