package bridge

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// job is what a link does. It is a value: a link is replaced when its job differs from the plan's.
type job interface {
	describe() Status
	// attempt connects, calls l.connected, and moves messages until it fails or ctx ends. Nil says that the job is done.
	attempt(ctx context.Context, l *link) error
	// longestPause bounds the time between attempts. Zero is for no second attempt.
	longestPause() time.Duration
	// abandons reports whether a successor has no use for what this job keeps on another broker.
	abandons(successor job) bool
}

// hopeless marks a failure that another attempt cannot mend.
type hopeless struct{ error }

const (
	firstPause = 100 * time.Millisecond
	// tidyTimeout bounds the removal of what an abandoned link has on its upstream.
	tidyTimeout = 10 * time.Second
)

// link runs a job, again and again.
type link struct {
	manager *Manager
	job     job
	key     key
	log     *slog.Logger
	cancel  context.CancelFunc
	done    chan struct{}
	// changed is signalled when the topology may have.
	changed chan struct{}
	// tidy, if an attempt has set it, runs when the link has been abandoned.
	tidy      func(context.Context) error
	abandoned atomic.Bool
	// finished says that a shovel has moved its last message, and spent that it has deleted itself too.
	finished, spent atomic.Bool
	progress        progress

	mu     sync.Mutex
	status Status
}

func newLink(m *Manager, j job) *link {
	s := j.describe()
	l := &link{manager: m, job: j, key: s.key(), done: make(chan struct{}), changed: make(chan struct{}, 1), status: s}
	l.status.ID, l.status.State, l.status.Since = l.key.id(), Starting, time.Now()
	l.progress.remaining.Store(s.Remaining)
	if l.log = m.opts.Logger.With("vhost", s.VHost, string(s.Kind), s.Name); s.Kind != Shovel {
		l.log = l.log.With("upstream", s.Upstream)
	}
	return l
}

func (l *link) run(ctx context.Context) {
	for pause := firstPause; ctx.Err() == nil; pause *= 2 {
		err := l.job.attempt(ctx, l)
		if err == nil || ctx.Err() != nil {
			break
		}
		longest := l.job.longestPause()
		if l.failed(err) > longest {
			pause = firstPause
		}
		if _, final := errors.AsType[hopeless](err); final || longest == 0 {
			break
		}
		pause = min(pause, longest)
		sleep(ctx, pause-rand.N(pause/4+1)) // so that links that failed together do not return together
	}
	if l.tidy != nil && l.abandoned.Load() {
		ctx, cancel := context.WithTimeout(l.manager.ctx, tidyTimeout)
		defer cancel()
		if err := l.tidy(ctx); err != nil {
			l.log.Warn("cannot delete a removed link's queue on its upstream", "error", err)
		}
	}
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
	s.State, s.Error, s.Since, s.Source.URI, s.Target.URI = Running, "", time.Now(), source, target
	l.log.Info("a link is running", "source", source, "target", target)
}

// failed logs a failure unless it repeats the last, and returns how long the link had been running.
func (l *link) failed(err error) (ran time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.status
	if s.State == Running {
		ran = time.Since(s.Since)
	}
	if s.Error != err.Error() {
		s.State, s.Error, s.Since = Down, err.Error(), time.Now()
		l.log.Warn("a link is down", "error", err)
	}
	return ran
}

func (l *link) snapshot() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, p := l.status, &l.progress
	s.Forwarded, s.Pending, s.Remaining = p.forwarded.Load(), p.pending.Load(), p.remaining.Load()
	if s.State == Running && p.blocked() {
		s.State = Blocked
	}
	return s
}
