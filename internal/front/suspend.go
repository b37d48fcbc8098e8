package front

import (
	"iter"
	"runtime/debug"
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

// Suspendable runs a command that may wait for other nodes inside a call of the Client. While it waits, input is held
// and the loop serves others, so it must own its arguments, and must have left nothing in the loop's working memory.
func (c *Conn) Suspendable(run func()) {
	if c.command != nil { // one that another channel began is still waiting
		c.command.queued = append(c.command.queued, run)
		return
	}
	cmd := &command{queued: []func(){run}}
	cmd.next, cmd.stop = iter.Pull(func(yield func(func()) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != (abandoned{}) {
				panic(cause)
			}
		}()
		debug.SetPanicOnFault(true) // as on the loop, for it may read mapped files
		cmd.yield = yield
		for i := 0; i < len(cmd.queued); i++ {
			cmd.queued[i]()
		}
	})
	c.command = cmd
	c.advance()
}

// Suspending reports whether the caller is such a command.
func (c *Conn) Suspending() bool { return c.command != nil && c.command.running }

func (c *Conn) advance() {
	cmd, waits := c.command, false
	defer func() {
		if !waits { // also after a panic
			c.command = nil
		}
	}()
	cmd.running = true
	job, waits := cmd.next()
	cmd.running = false
	if !waits {
		return
	}
	c.await(job, c.advance)
}

func (c *Conn) abandonCommand() {
	if c.command != nil {
		c.command.stop()
	}
}

// blocker is the broker.Blocker through which the Client waits.
type blocker Conn

// Block runs the job at once for a caller that is off the loop already.
func (b *blocker) Block(job func()) {
	if c := (*Conn)(b); !c.Suspending() {
		job()
	} else if !c.command.yield(job) {
		panic(abandoned{})
	}
}
