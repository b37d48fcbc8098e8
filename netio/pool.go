package netio

import (
	"slices"
	"time"

	"github.com/valyala/bytebufferpool"
)

const (
	maxPooledBuffer = 2 << 20
	maxFreeBuffers  = 64
	maxFreeBytes    = 16 << 20
	// maxSharedBuffer is small because bytebufferpool makes new buffers in its most
	// common size, and a fan-out takes one for each of thousands of connections.
	maxSharedBuffer = 16 << 10
	// A pool above idleFreeBytes drops what it has not used for trimInterval.
	idleFreeBytes = 64 << 10
	trimInterval  = 5 * time.Second
)

type buffer = bytebufferpool.ByteBuffer

// Input and output are pooled apart, or half a frame could pin a large output buffer.
var sharedInputBuffers, sharedOutputBuffers bytebufferpool.Pool

// bufferPool is a loop's stack of free buffers, in front of a shared pool.
type bufferPool struct {
	shared    *bytebufferpool.Pool
	free      []*buffer
	freeBytes int
	untouched int // buffers at the bottom of free that were not used since the last trim
	trimmer   *time.Timer
	trimming  bool
}

func (p *bufferPool) init(l *Loop, shared *bytebufferpool.Pool) {
	p.shared = shared
	p.trimmer = stoppedTimer(l, p.trim)
}

func (p *bufferPool) get() *buffer {
	last := len(p.free) - 1
	if last < 0 {
		return p.shared.Get()
	}
	b := p.free[last]
	p.free[last] = nil
	p.free = p.free[:last]
	p.freeBytes -= cap(b.B)
	p.untouched = min(p.untouched, last)
	return b
}

// put takes back b, which may be nil.
func (p *bufferPool) put(b *buffer) {
	if b == nil {
		return
	}
	switch size := cap(b.B); {
	case size <= maxPooledBuffer && len(p.free) < maxFreeBuffers && p.freeBytes+size <= maxFreeBytes:
		b.Reset()
		p.free = append(p.free, b)
		p.freeBytes += size
		p.trimLater()
	case size <= maxSharedBuffer:
		b.B = b.B[:size] // the shared pool learns from lengths which capacities to keep
		p.shared.Put(b)
	}
}

func (p *bufferPool) trimLater() {
	if !p.trimming && p.freeBytes > idleFreeBytes {
		p.trimming = true
		p.untouched = len(p.free)
		p.trimmer.Reset(trimInterval)
	}
}

func (p *bufferPool) trim() {
	for _, b := range p.free[:p.untouched] {
		p.freeBytes -= cap(b.B)
	}
	p.free = slices.Delete(p.free, 0, p.untouched)
	p.trimming, p.untouched = false, 0
	p.trimLater()
}
