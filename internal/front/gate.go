// Package front holds what every protocol's front end needs between netio and
// the broker: holding input, running blocking jobs off the loop, waiting out an
// alarm or a slow disk, and answering in order after a sync.
//
// Invariants:
//   - A Gate and an Answers are used only on their connection's loop, and call back only there.
//   - A command that waits for other nodes is suspended, and holds up no other connection.
//   - What a connection holds in the broker is not released while a job of its own may be using it.
package front

import (
	"sync"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/netio"
)

// Tenant is a connection, as its Gate sees it.
type Tenant interface {
	// Release gives back all that the connection holds in the broker. It may be called again.
	Release()
	// Resumed comes before a suspended command goes on.
	Resumed()
}

// Roster is a server's connections and their jobs. The zero value is ready.
type Roster struct {
	jobs sync.WaitGroup

	mu    sync.Mutex
	gates map[*Gate]struct{}
}

// Close must follow the stop of the engine. It releases the connections that were still waiting for a job.
func (r *Roster) Close() {
	r.jobs.Wait()
	for g := range r.gates {
		g.abandonCommand()
		g.tenant.Release()
	}
}

// Gate decides when a connection's input is read.
type Gate struct {
	net    *netio.Conn
	roster *Roster
	tenant Tenant

	holds, jobs int
	ended       bool
	storing     bool // the last batch went to the durable log

	alarms    *broker.Alarms // while it is blocked
	unblocked func()

	command *command // until it has returned
}

// Open enters a connection in a roster. The Gate must not be copied afterwards.
func (g *Gate) Open(conn *netio.Conn, roster *Roster, tenant Tenant) {
	*g = Gate{net: conn, roster: roster, tenant: tenant}
	roster.mu.Lock()
	defer roster.mu.Unlock()
	if roster.gates == nil {
		roster.gates = map[*Gate]struct{}{}
	}
	roster.gates[g] = struct{}{}
}

// Held reports whether Receive must return without using more input.
func (g *Gate) Held() bool { return g.holds > 0 }

// Hold stops input until a matching Resume.
func (g *Gate) Hold() {
	g.holds++
	g.net.Hold()
}

// Resume undoes one Hold.
func (g *Gate) Resume() {
	g.holds--
	g.net.Resume()
}

// Await holds input, and puts off the release, while a job runs on another
// goroutine. Then it calls then, which may be nil, unless the connection has ended.
func (g *Gate) Await(job, then func()) {
	g.Hold()
	g.jobs++
	g.post(job, func() {
		g.jobs--
		if g.ended {
			g.End()
		} else if then != nil {
			then()
		}
		g.Resume()
	})
}

// Abort closes the socket with no last words. Unlike the other methods, any goroutine may call it.
func (g *Gate) Abort() { g.net.Loop().Post(netio.TaskFunc(g.net.Abort)) }

// Commit ends a worker's batch, and notes for AwaitDisk where it went.
func (g *Gate) Commit(w *broker.Worker) broker.Receipt {
	receipt := w.Commit()
	g.storing = receipt.At != 0
	return receipt
}

// AwaitDisk comes before a read. It holds a connection that is storing messages if the disk is behind, and reports
// whether it did. Holding it only after its next batch would let many publishers fill the segment, and so block the loop.
func (g *Gate) AwaitDisk(b *broker.Broker) bool {
	if !g.storing || g.ended {
		return false
	}
	wait := b.Backpressure()
	if wait != nil {
		g.storing = false
		g.Await(wait, nil)
	}
	return wait != nil
}

// OffLoop is Await for a job that uses no session. Input goes on meanwhile.
func (g *Gate) OffLoop(job, then func()) {
	g.post(job, func() {
		if !g.ended {
			then()
		}
	})
}

func (g *Gate) post(job, then func()) {
	g.roster.jobs.Go(func() {
		job()
		g.net.Loop().Post(netio.TaskFunc(then))
	})
}

// Block holds input for as long as an alarm rings, and reports whether one does.
// The caller commits its batch first. unblocked is called just before input resumes.
func (g *Gate) Block(alarms *broker.Alarms, unblocked func()) (reason string, blocked bool) {
	reason, blocked = alarms.Watch((*alarmWatcher)(g))
	if blocked {
		g.alarms, g.unblocked = alarms, unblocked
		g.Hold()
	}
	return reason, blocked
}

type alarmWatcher Gate

func (w *alarmWatcher) Unblocked() { w.net.Loop().Post(w) }

func (w *alarmWatcher) Run() {
	if g := (*Gate)(w); g.alarms != nil {
		g.alarms = nil
		g.unblocked()
		g.Resume()
	}
}

// End has the tenant released: now, or once its awaited jobs are over. It may be called again.
func (g *Gate) End() {
	g.ended = true
	if g.alarms != nil {
		g.alarms.Forget((*alarmWatcher)(g))
		g.alarms = nil
		g.Resume()
	}
	if g.jobs > 0 {
		return
	}
	g.tenant.Release()
	g.roster.mu.Lock()
	defer g.roster.mu.Unlock()
	delete(g.roster.gates, g)
}
