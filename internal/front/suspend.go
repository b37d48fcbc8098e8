package front

import (
	"iter"
	"runtime/debug"

	"github.com/leveretmq/leveret/internal/broker"
)

// command is a coroutine: it runs only while its loop waits for it, so it may use whatever the loop may.
type command struct {
	// next runs it until it returns, or has a job to wait for.
	next    func() (job func(), waits bool)
	stop    func()
	yield   func(job func()) bool
	running bool
	queued  []func()
}

// abandoned unwinds a command whose loop has stopped.
type abandoned struct{}

// Suspendable runs a command that may wait through the gate's Blocker. While it waits, input is held and the loop
// serves others, so it must own its arguments, and must have left nothing in the loop's working memory.
func (g *Gate) Suspendable(run func()) {
	if g.command != nil { // one that another channel began is still waiting
		g.command.queued = append(g.command.queued, run)
		return
	}
	c := &command{queued: []func(){run}}
	c.next, c.stop = iter.Pull(func(yield func(func()) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (abandoned{}) {
				panic(cause)
			}
		}()
		debug.SetPanicOnFault(true) // as on the loop, for it may read mapped files
		c.yield = yield
		for i := 0; i < len(c.queued); i++ {
			c.queued[i]()
		}
	})
	g.command = c
	g.advance()
}

// Suspending reports whether the caller is such a command.
func (g *Gate) Suspending() bool { return g.command != nil && g.command.running }

func (g *Gate) advance() {
	c, waits := g.command, false
	defer func() {
		if !waits { // also after a panic
			g.command = nil
		}
	}()
	c.running = true
	job, waits := c.next()
	c.running = false
	if !waits {
		return
	}
	g.Hold()
	g.jobs++
	g.post(job, func() {
		defer g.jobDone()
		g.tenant.Resumed()
		g.advance()
	})
}

func (g *Gate) jobDone() {
	g.jobs--
	if g.ended {
		g.End()
	}
	g.Resume()
}

func (g *Gate) abandonCommand() {
	if g.command != nil {
		g.command.stop()
	}
}

// Blocker returns what the connection's broker.Client waits through.
func (g *Gate) Blocker() broker.Blocker { return (*blocker)(g) }

type blocker Gate

// Block runs the job at once for a caller that is off the loop already.
func (b *blocker) Block(job func()) {
	if g := (*Gate)(b); !g.Suspending() {
		job()
	} else if !g.command.yield(job) {
		panic(abandoned{})
	}
}
