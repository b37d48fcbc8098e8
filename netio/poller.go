package netio

import (
	"errors"
	"runtime/debug"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// poller runs a Loop on gnet's poller, and gives it a turn for each event.
//
// Sockets are edge-triggered, so a connection is paused simply by not reading it. The doorbell
// is level-triggered: until it is silenced, no poll sleeps, and each gives the loop a turn.
type poller struct {
	loop    *Loop
	events  *netpoll.Poller
	bell    pipeBell
	sockets map[int]*Conn
	buffer  []byte // for reads
	idle    idlePolicy
	ended   chan struct{}
}

func startPoller(l *Loop) error {
	events, err := netpoll.OpenPoller()
	if err != nil {
		return err
	}
	bell, err := openPipeBell()
	if err != nil {
		return errors.Join(err, events.Close())
	}
	err = events.AddRead(&netpoll.PollAttachment{FD: bell.readEnd}, false)
	if err != nil {
		return errors.Join(err, events.Close(), bell.close())
	}
	options := &l.engine.options
	p := &poller{
		loop: l, events: events, bell: bell, sockets: map[int]*Conn{}, buffer: make([]byte, maxRecordSize+readBufferSize),
		idle: idlePolicy{pause: options.StreamDelay, mayPoll: options.MayBusyPoll}, ended: make(chan struct{}),
	}
	l.poller, l.bell = p, bell
	go p.run()
	return nil
}

func (p *poller) run() {
	defer close(p.ended)
	debug.SetPanicOnFault(true)
	err := p.events.Polling(p.onEvent)
	if !errors.Is(err, gneterrors.ErrEngineShutdown) {
		panic(err) // only a descriptor that we have broken makes a poll fail
	}
}

func (p *poller) stop() error {
	err := p.events.Trigger(0, func(any) error { return gneterrors.ErrEngineShutdown }, nil)
	<-p.ended
	return errors.Join(err, p.events.Close(), p.bell.close())
}

// watch lasts until the socket is closed.
func (p *poller) watch(c *Conn) error {
	p.sockets[c.fd] = c
	return p.events.AddReadWrite(&netpoll.PollAttachment{FD: c.fd}, true)
}

func (p *poller) closeSocket(c *Conn) {
	delete(p.sockets, c.fd)
	_ = unix.Close(c.fd)
}

func (p *poller) onEvent(fd int, event netpoll.IOEvent, flags netpoll.IOFlags) error {
	if fd == p.bell.readEnd {
		p.onDoorbell()
		return nil
	}
	c := p.sockets[fd]
	if c == nil { // it was closed earlier in this poll
		return nil
	}
	failed := netpoll.IsErrorEvent(event, flags)
	c.hungUp = c.hungUp || failed || endsInput(event)
	c.readable = c.readable || c.hungUp || netpoll.IsReadEvent(event)

	l := p.loop
	l.beginTurn()
	if c.blocked && (failed || netpoll.IsWriteEvent(event)) {
		c.blocked = false
		c.settleLater()
	}
	if !c.unread { // or else it has its read in this poll anyway
		c.read()
	}
	l.endTurn()
	if p.idle.worked(l.timers.now(), sinceEpoch()) {
		l.ring()
	}
	return nil
}

func (p *poller) onDoorbell() {
	l := p.loop
	if l.hasWork() {
		began := sinceEpoch()
		l.onDoorbell()
		p.idle.worked(began, sinceEpoch())
	}
	stayAwake := p.idle.pass()
	if !stayAwake {
		l.silenceIfIdle()
	}
}
