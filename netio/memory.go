package netio

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"sync"
	"time"
)

// memoryReadSize is less than a loop's own buffer, because each connection has one.
const memoryReadSize = 16 << 10

// channelBell rings once for each value in it, so its loop rings again for as long as it has work.
type channelBell chan struct{}

func (b channelBell) ring()  { b <- struct{}{} }
func (channelBell) silence() {}

// MemoryEngine is an engine of one loop that serves any net.Conn without a descriptor. It waits
// only on channels, timers and those connections, so it can run under testing/synctest. It is for
// simulations: it copies all output, and does not support Listen or Adopt.
type MemoryEngine struct {
	*Engine
	loop    *Loop
	events  chan func() // each is run on the loop, as a turn
	bell    channelBell
	quit    chan struct{}
	running sync.WaitGroup
	streams []*memoryStream // belongs to the loop
}

// StartInMemory starts the loop. The caller must Stop it. It ignores the options for loops and polling.
func StartInMemory(options Options) *MemoryEngine {
	if options.Logger == nil {
		options.Logger = slog.Default()
	}
	e := &Engine{options: options, timeouts: defaultTimeouts}
	e.stopping, e.beginStop = context.WithCancel(context.Background())
	l, bell := newLoop(e, 0), make(channelBell, 1)
	l.bell = bell
	e.loops = []*Loop{l}
	m := &MemoryEngine{Engine: e, loop: l, events: make(chan func()), bell: bell, quit: make(chan struct{})}
	m.running.Go(m.run)
	return m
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
	return err
}

func (m *MemoryEngine) run() {
	for {
		select {
		case event := <-m.events:
			m.loop.beginTurn()
			event()
			m.loop.endTurn()
		case <-m.bell:
			m.loop.onDoorbell()
			if !m.loop.silenceIfIdle() {
				m.bell.ring()
			}
		case <-m.quit:
			return
		}
		m.transfer()
	}
}

// transfer does for each connection what the kernel does for a socket.
func (m *MemoryEngine) transfer() {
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
	l.load.Add(1)
	s := &memoryStream{engine: m, conn: c, socket: socket, mayRead: make(chan struct{}, 1), toWrite: make(chan []byte, 1)}
	m.streams = append(m.streams, s)
	m.running.Go(s.read)
	m.running.Go(s.write)
	c.open(accept)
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
	if !s.reading && c.takesInput() {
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
	slices, size := c.out.gather(nil, maxWriteBytes)
	s.writing = true
	s.toWrite <- bytes.Join(slices, nil)
	c.out.advance(size, &l.outputBuffers, &l.endedLoans)
	c.noteWrite(size)
}

func (s *memoryStream) endOutput() {
	if !s.outputEnded {
		s.outputEnded = true
		close(s.toWrite)
	}
}

func (s *memoryStream) read() {
	buffer := make([]byte, memoryReadSize)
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
		c.noteRead(len(data))
		c.deliver(data)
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
