package netio

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"
)

// A memory loop cannot wait on the wake-up socket, so it looks into its mailbox at
// intervals. They grow from the first to the last while it is idle.
const (
	firstPollInterval = 50 * time.Microsecond
	lastPollInterval  = 20 * time.Millisecond
)

// MemoryEngine is an engine of one loop that serves any net.Conn without a descriptor. It waits
// only on channels, timers and those connections, so it can run under testing/synctest. It is for
// simulations: it copies all output, and does not support Listen or Adopt.
type MemoryEngine struct {
	*Engine
	loop    *Loop
	events  chan func() // each is run on the loop, as a turn
	quit    chan struct{}
	running sync.WaitGroup
	streams []*memoryStream // belongs to the loop
}

// StartInMemory starts the loop. The caller must Stop it. Options.Loops and StreamDelay are ignored.
func StartInMemory(options Options) (*MemoryEngine, error) {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	e := &Engine{options: options, timeouts: defaultTimeouts}
	e.stopping, e.beginStop = context.WithCancel(context.Background())
	e.cutOff, e.beginCut = context.WithCancel(context.Background())
	// The poller is never started. It is there for Engine.Stop to stop.
	poller, err := gnet.NewClient(&gnet.BuiltinEventEngine{}, gnet.WithLogger(gnetLogger{}))
	if err != nil {
		return nil, err
	}
	l := &Loop{engine: e, poller: poller, conns: map[*Conn]struct{}{}}
	l.timers.init(l)
	l.inputBuffers.init(l, &sharedInputBuffers)
	l.outputBuffers.init(l, &sharedOutputBuffers)
	e.loops = []*Loop{l}
	m := &MemoryEngine{Engine: e, loop: l, events: make(chan func()), quit: make(chan struct{})}
	m.running.Go(m.run)
	return m, nil
}

// Serve accepts connections until the listener is closed. For each, accept is called on the loop.
func (m *MemoryEngine) Serve(listener net.Listener, accept func(*Conn) Handler) {
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		if m.reserve() != nil {
			_ = socket.Close()
			continue
		}
		m.events <- func() { m.open(socket, accept) }
		m.admitting.Done()
	}
}

// Stop is Engine.Stop, and may be called once. It leaves the listeners to their owner.
func (m *MemoryEngine) Stop(ctx context.Context) error {
	err := m.Engine.Stop(ctx)
	close(m.quit)
	m.running.Wait()
	if errors.Is(err, ctx.Err()) {
		return ctx.Err()
	}
	return nil // the only other error comes from closing the wake-up socket that this loop lacks
}

func (m *MemoryEngine) run() {
	poll := time.NewTimer(firstPollInterval)
	defer poll.Stop()
	for interval := firstPollInterval; ; poll.Reset(interval) {
		select {
		case event := <-m.events:
			m.turn(event)
			interval = firstPollInterval
		case <-poll.C:
			interval = min(2*interval, lastPollInterval)
		case <-m.quit:
			return
		}
		for m.wakePending() {
			m.turn(m.loop.onWake)
			interval = firstPollInterval
		}
	}
}

func (m *MemoryEngine) wakePending() bool {
	m.loop.mu.Lock()
	defer m.loop.mu.Unlock()
	return m.loop.wakePending
}

// turn runs an event, and then does for each connection what the kernel does for a socket.
func (m *MemoryEngine) turn(event func()) {
	l := m.loop
	l.beginTurn()
	event()
	l.endTurn()
	l.reader = nil
	open := m.streams[:0]
	for _, s := range m.streams {
		if s.transfer() {
			open = append(open, s)
		}
	}
	clear(m.streams[len(open):])
	m.streams = open
}

// post drops the event if the loop has ended.
func (m *MemoryEngine) post(event func()) {
	select {
	case m.events <- event:
	case <-m.quit:
	}
}

func (m *MemoryEngine) open(socket net.Conn, accept func(*Conn) Handler) {
	l, c := m.loop, newConn(socket)
	c.loop = l
	c.unparking = true // so that it never asks to be polled
	c.lastRead, c.lastWrite = l.now, l.now
	l.load.Add(1)
	l.conns[c] = struct{}{}
	s := &memoryStream{engine: m, conn: c, socket: socket, mayRead: make(chan struct{}, 1), toWrite: make(chan []byte, 1)}
	m.streams = append(m.streams, s)
	m.running.Go(s.read)
	m.running.Go(s.write)
	defer c.abortOnPanic()
	c.handler = accept(c)
	if c.handler == nil {
		c.Close()
	}
}

// memoryStream moves the bytes of one Conn, which has no descriptor, to and from a net.Conn.
type memoryStream struct {
	engine  *MemoryEngine
	conn    *Conn
	socket  net.Conn
	mayRead chan struct{}
	toWrite chan []byte

	// These belong to the loop.
	reading, writing, outputEnded bool
}

// transfer starts the next read and write, and reports false once the connection is gone.
func (s *memoryStream) transfer() bool {
	c := s.conn
	if c.destroyed {
		close(s.mayRead)
		s.endOutput()
		_ = s.socket.SetReadDeadline(time.Unix(1, 0)) // these fail only on a closed socket
		_ = s.socket.SetWriteDeadline(time.Now().Add(timerTick))
		return false
	}
	full := c.paused() && len(c.in.bytes()) >= heldInputLimit
	if !s.reading && c.inputErr == nil && !full {
		s.reading = true
		s.mayRead <- struct{}{}
	}
	if !s.writing && c.out.pending > 0 {
		s.startWrite()
	}
	if c.writeShut {
		s.endOutput()
	}
	return true
}

func (s *memoryStream) startWrite() {
	c, l := s.conn, s.engine.loop
	slices, size := c.out.gather(nil)
	s.writing = true
	s.toWrite <- bytes.Join(slices, nil)
	c.out.advance(size, &l.outputBuffers, &l.endedLoans)
	c.lastWrite = l.now
	c.sendBytes.Add(uint64(size))
	c.sendCount.Add(1)
}

func (s *memoryStream) endOutput() {
	if !s.outputEnded {
		s.outputEnded = true
		close(s.toWrite)
	}
}

func (s *memoryStream) read() {
	buffer := make([]byte, readBufferSize)
	for range s.mayRead {
		n, err := s.socket.Read(buffer)
		s.engine.post(func() { s.received(buffer[:n], err) })
	}
}

func (s *memoryStream) received(data []byte, err error) {
	c := s.conn
	s.reading = false
	if len(data) > 0 && !c.destroyed {
		c.loop.reader = c
		c.received(data)
	}
	if err != nil {
		c.inputEnded(err)
	}
}

// write closes the socket once the last output has gone.
func (s *memoryStream) write() {
	for data := range s.toWrite {
		_, err := s.socket.Write(data)
		s.engine.post(func() { s.written(err) })
	}
	_ = s.socket.Close()
}

func (s *memoryStream) written(err error) {
	s.writing = false
	if err != nil {
		s.conn.failOutput(err)
	}
	s.conn.settleLater()
}
