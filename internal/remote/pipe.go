package remote

import (
	"io"
	"sync"

	"github.com/leveretmq/leveret/internal/buffers"
)

// pipe is one end of a Link within the process.
type pipe struct {
	other *pipe

	mu      sync.Mutex
	arrived sync.Cond
	frames  [][]byte
	closed  bool
}

func newPipe() (a, b *pipe) {
	a, b = new(pipe), new(pipe)
	a.other, a.arrived.L, b.other, b.arrived.L = b, &a.mu, a, &b.mu
	return a, b
}

func (p *pipe) Send(parts ...[]byte) {
	frame, to := buffers.Join(parts...), p.other
	to.mu.Lock()
	defer to.mu.Unlock()
	if !to.closed {
		to.frames = append(to.frames, frame)
		to.arrived.Signal()
	}
}

func (p *pipe) Receive() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.frames) == 0 {
		if p.closed {
			return nil, io.EOF
		}
		p.arrived.Wait()
	}
	frame := p.frames[0]
	p.frames[0], p.frames = nil, p.frames[1:]
	return frame, nil
}

func (p *pipe) Close() error {
	for _, end := range []*pipe{p, p.other} {
		end.mu.Lock()
		end.closed = true
		end.arrived.Signal()
		end.mu.Unlock()
	}
	return nil
}
