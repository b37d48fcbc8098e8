package broker

import (
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/amqperr"
	"github.com/leveretmq/leveret/internal/faults"
)

// Aborter is a Link over a socket. Faults touch only the clients that have one, and so spare the broker's own work.
type Aborter interface {
	// Abort closes the socket soon, with no word to the client. It must not block.
	Abort()
}

func (c *Client) subjectToFaults() bool {
	_, ok := c.link.(Aborter)
	return ok
}

var errFaultsOff = amqperr.Preconditionf("faults are off: start the broker with --faults")

// Faults returns the faults in force.
func (b *Broker) Faults() ([]*faults.Fault, error) {
	if !b.opts.Faults {
		return nil, errFaultsOff
	}
	return b.faults.Active(), nil
}

// SetFault starts a fault, in place of any with its name.
func (b *Broker) SetFault(name string, spec faults.Spec) (created bool, err error) {
	if !b.opts.Faults {
		return false, errFaultsOff
	}
	created, err = b.faults.Set(name, spec, func(f *faults.Fault) (undo func()) {
		switch f.Kind {
		case faults.Drop:
			return b.startDrops(f)
		case faults.Alarm:
			return b.Alarms.simulate(f)
		}
		return nil
	})
	if err != nil {
		return false, amqperr.Preconditionf("%v", err)
	}
	return created, nil
}

// ClearFaults ends the fault of a name, or with "" all, and reports whether there was any.
func (b *Broker) ClearFaults(name string) (found bool, err error) {
	if !b.opts.Faults {
		return false, errFaultsOff
	}
	return b.faults.Clear(func(f *faults.Fault) bool { return name == "" || f.Name == name }), nil
}

func (b *Broker) startDrops(f *faults.Fault) (stop func()) {
	b.drop(f)
	if f.Every == 0 {
		return nil
	}
	stopped := make(chan struct{})
	go func() {
		ticker := time.NewTicker(f.Every.Duration())
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				b.drop(f)
			case <-stopped:
				return
			case <-b.done:
				return
			}
		}
	}()
	return func() {
		select {
		case stopped <- struct{}{}: // so no round is under way
		case <-b.done:
		}
	}
}

// drop gives a fault one chance at each connection in its scope, oldest first. For a queue, those are its consumers'.
func (b *Broker) drop(f *faults.Fault) {
	consuming := map[*Client]bool{}
	if q := b.Queue(f.VHost, f.Queue); q != nil {
		for _, c := range q.Consumers() {
			consuming[c.Connection] = true
		}
	}
	for _, c := range b.Connections(f.VHost) {
		if c.subjectToFaults() && (f.Queue == "" || consuming[c]) && f.Fires() {
			c.unlist()
			c.link.(Aborter).Abort()
		}
	}
}

// simulated is an alarm that a fault has raised. It has watchers of its own, so that it blocks only its scope.
type simulated struct {
	Alarms
	*faults.Fault
}

func (a *Alarms) simulate(f *faults.Fault) (undo func()) {
	alarm := &simulated{Fault: f}
	alarm.Set(f.Resource, true)
	change := func(edit func([]*simulated) []*simulated) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.simulated = edit(a.simulated)
		a.updateActive()
	}
	change(func(all []*simulated) []*simulated { return append(all, alarm) })
	return func() {
		change(func(all []*simulated) []*simulated {
			return slices.DeleteFunc(all, func(other *simulated) bool { return other == alarm })
		})
		alarm.Set(f.Resource, false)
	}
}

// Alarms returns those that the client must wait for: the node's, or else a fault's on its vhost.
func (c *Client) Alarms() *Alarms {
	a := &c.vhost.broker.Alarms
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, alarm := range a.simulated {
		if len(a.shortOf) == 0 && alarm.Covers(c.vhost.name, "") {
			return &alarm.Alarms
		}
	}
	return a
}
