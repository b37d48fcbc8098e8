package mesh

import (
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// Every member dials a pulse to every other, on which both ends send their note at each beat.
// A node's state comes from the pulse that we dialled.
const (
	beatInterval = 200 * time.Millisecond
	// MinSilence is the least, and the usual, Options.Silence.
	MinSilence = time.Second

	firstRedial = 20 * time.Millisecond
	lastRedial  = time.Second
)

var errSilent = errors.New("it has been silent for too long")

// peer is another member.
type peer struct {
	mesh   *Mesh
	id     uint32
	ctx    context.Context
	drop   context.CancelFunc
	redial chan struct{}

	// The rest needs mesh.mu.
	state State
	// listed is its address by the definitions, heard by its own word, and reached the one that worked.
	listed, heard, reached string
	// outgoing and incoming last as long as the pulse in each direction.
	outgoing, incoming context.Context
	endIncoming        context.CancelFunc
}

func (p *peer) hurry() {
	select {
	case p.redial <- struct{}{}:
	default:
	}
}

// watch keeps a pulse dialled until the peer is dropped.
func (p *peer) watch() {
	for pause := firstRedial; p.ctx.Err() == nil; pause = min(2*pause, lastRedial) {
		select {
		case <-p.redial:
		default:
		}
		wasUp, err := p.takePulse()
		p.setState(State{Tried: true})
		if wasUp && p.ctx.Err() == nil {
			p.mesh.port.opts.Logger.Warn("a node is down", "node", p.mesh.opts.Name(p.id), "address", p.reached, "reason", err)
			pause = firstRedial
		}
		if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Forgotten {
			p.mesh.opts.Expelled()
		}
		select {
		case <-p.ctx.Done():
		case <-p.redial:
		case <-time.After(pause):
		}
	}
}

func (p *peer) takePulse() (wasUp bool, err error) {
	m := p.mesh
	life, end := context.WithCancel(p.ctx)
	defer end()
	m.mu.Lock()
	address := p.listed
	if p.incoming != nil && (p.incoming.Err() == nil || address == "") {
		address = p.heard // a node that has moved can tell the definitions only once it is reached
	}
	p.outgoing, p.reached = life, address
	m.mu.Unlock()
	c, err := m.port.dial(life, address, m.hello(p.id, pulse))
	if err != nil {
		return false, err
	}
	err = m.exchangeBeats(life, c, func(note byte) {
		if !wasUp {
			wasUp = true
			m.port.opts.Logger.Info("a node is up", "node", m.opts.Name(p.id), "address", address)
		}
		p.setState(State{Up: true, Tried: true, Note: note, Version: VersionOf(c)})
	})
	p.setState(State{Tried: true}) // before its connections end, so that whoever sees that can tell why
	return wasUp, err
}

func (p *peer) setState(state State) {
	p.mesh.mu.Lock()
	changed := state != p.state
	p.state = state
	p.mesh.mu.Unlock()
	if changed {
		p.mesh.opts.Changed(p.id)
	}
}

// answerPulse needs mesh.mu. A node dials again only once it has given up its last pulse, and all that it opened under it.
func (p *peer) answerPulse(address string, c net.Conn) (serve func()) {
	if p.incoming != nil {
		p.endIncoming()
	}
	life, end := context.WithCancel(p.ctx)
	p.incoming, p.endIncoming, p.heard = life, end, address
	p.hurry()
	return func() {
		defer end()
		_ = p.mesh.exchangeBeats(life, c, func(byte) {}) // the dialler reports how it ended
	}
}

// exchangeBeats closes the connection, and says why.
func (m *Mesh) exchangeBeats(life context.Context, c net.Conn, heard func(note byte)) error {
	life, end := context.WithCancel(life)
	defer end()
	context.AfterFunc(life, func() { _ = c.Close() })
	go m.sendBeats(life, c)
	in := make([]byte, 0, maxBeat)
	// Beats are counted one by one, so that a pause of this process is not taken for the silence of another.
	for missed := time.Duration(0); missed < max(m.opts.Silence, MinSilence); {
		_ = c.SetReadDeadline(time.Now().Add(beatInterval * 11 / 10)) // fails only if the read will
		switch n, err := c.Read(in[len(in):cap(in)]); {
		case n > 0:
			missed = 0
			if in, err = parseBeats(in[:len(in)+n], heard); err != nil {
				return err
			}
		case errors.Is(err, os.ErrDeadlineExceeded):
			missed += beatInterval
		case err != nil:
			return err
		}
	}
	return errSilent
}

func (m *Mesh) sendBeats(life context.Context, c net.Conn) {
	beat := time.NewTicker(beatInterval)
	defer beat.Stop()
	for life.Err() == nil {
		note, changed := m.currentNote()
		if _, err := c.Write(encodeBeat(note)); err != nil {
			return
		}
		select {
		case <-beat.C:
		case <-changed:
		case <-life.Done():
		}
	}
}
