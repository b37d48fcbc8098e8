package bridge

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/bridge/client"
	"github.com/leveretmq/leveret/internal/bridge/spec"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/tasks"
)

// job is what a link does. It is a value: a link is replaced when its job differs from the plan's.
type job interface {
	describe() Status
	// attempt connects, calls l.connected, and moves messages until it fails or ctx ends. Nil says that the job is done.
	attempt(ctx context.Context, l *link) error
	// longestPause bounds the time between attempts. Zero is for no second attempt.
	longestPause() time.Duration
}

// permanentError marks a failure that another attempt cannot fix.
type permanentError struct{ error }

const (
	firstPause = 100 * time.Millisecond
	// cleanUpTimeout bounds the removal of what an abandoned link has on its upstream.
	cleanUpTimeout = 10 * time.Second
)

// link runs a job, again and again.
type link struct {
	manager *Manager
	job     job
	key     key
	log     *slog.Logger
	cancel  context.CancelFunc
	done    chan struct{}
	// changed is signalled when the topology may have changed.
	changed tasks.Signal
	// cleanUp, if an attempt has set it, runs when the link has been removed or replaced.
	cleanUp func(ctx context.Context, successors []job) error
	// successors is nil until then. It lists the jobs that the same exchange has now.
	successors atomic.Pointer[[]job]
	// finished says that a shovel has moved its last message, and deleted that it has deleted itself too.
	finished, deleted atomic.Bool
	progress          progress

	mu     sync.Mutex
	status Status
}

func newLink(m *Manager, j job) *link {
	s := j.describe()
	l := &link{manager: m, job: j, key: s.key(), done: make(chan struct{}), changed: tasks.NewSignal(), status: s}
	l.status.ID = l.key.id()
	l.status.State = Starting
	l.status.Since = time.Now()
	l.progress.remaining.Store(s.Remaining)
	l.progress.reconnect = tasks.NewSignal()
	l.log = m.opts.Logger.With("vhost", s.VHost, string(s.Kind), s.Name)
	if s.Kind != Shovel {
		l.log = l.log.With("upstream", s.Upstream)
	}
	return l
}

// run closes done when a successor may start.
func (l *link) run(ctx context.Context) {
	l.retryLoop(ctx)
	successors := l.successors.Load()
	if successors != nil && len(*successors) > 0 { // they must not miss messages while the old backlog is emptied
		close(l.done)
	} else {
		defer close(l.done)
	}
	if l.cleanUp == nil || successors == nil {
		return
	}
	if err := l.cleanUp(l.manager.ctx, *successors); err != nil {
		l.log.Warn("a removed link's queue stays on its upstream", "error", err)
	}
}

func (l *link) retryLoop(ctx context.Context) {
	for pause := firstPause; ctx.Err() == nil; pause *= 2 {
		began := time.Now()
		err := l.job.attempt(ctx, l)
		if err == nil || ctx.Err() != nil {
			return
		}
		l.failed(err)
		longest := l.job.longestPause()
		if _, final := errors.AsType[permanentError](err); final || longest == 0 {
			return
		}
		if time.Since(began) > longest {
			pause = firstPause
		}
		pause = min(pause, longest)
		sleep(ctx, jitter(pause))
	}
}

// jitter shortens a pause by chance, so that links that failed together do not return together.
func jitter(pause time.Duration) time.Duration { return pause - rand.N(pause/4+1) }

// newRelay returns a relay whose failures show in the link's status.
func (l *link) newRelay(ctx context.Context, pace spec.Pace, open func(context.Context) (end, error)) (*relay, error) {
	r, err := l.manager.newRelay(ctx, pace, l.job.longestPause(), &l.progress, l.log, open)
	r.down = l.failed
	r.up = func() { l.connected(r.in.address.String(), r.out.address.String()) }
	r.out.hasRoom = func(m *client.Message) bool {
		if !l.progress.wasFull || r.out.address.Host != "" {
			return true
		}
		// Ask for room first, because each refused publish would put another copy in the message's other queues.
		count, bytes := r.out.roomNeeded(m)
		var p message.Publishing
		p.Exchange, p.RoutingKey, p.Properties = m.Exchange, m.RoutingKey, m.Properties
		return !l.manager.opts.Broker.WouldRefuse(r.out.address.VHost, &p, count, bytes)
	}
	return r, err
}

func (l *link) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

func (l *link) connected(source, target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.status
	s.State = Running
	s.Error = ""
	s.Since = time.Now()
	s.Source.URI = source
	s.Target.URI = target
	l.log.Info("a link is running", "source", source, "target", target)
}

// failed logs a failure unless it repeats the last.
func (l *link) failed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := &l.status; s.Error != err.Error() {
		s.State, s.Error, s.Since = Down, err.Error(), time.Now()
		l.log.Warn("a link is down", "error", err)
	}
}

func (l *link) snapshot() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, p := l.status, &l.progress
	s.Forwarded, s.Pending, s.Remaining = p.forwarded.Load(), p.pending.Load(), p.remaining.Load()
	refusal := p.refusal.Load()
	if s.State == Running && (refusal != nil || p.alarmed()) {
		s.State = Blocked
	}
	if s.State == Down && p.alarmed() { // that is why the source has given up on it
		s.Error += "; its target has an alarm"
	}
	if refusal != nil {
		s.Error = strings.TrimPrefix(s.Error+"; "+*refusal, "; ")
	}
	return s
}
