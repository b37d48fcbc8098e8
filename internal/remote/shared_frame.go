package remote

import (
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/buffers"
)

// sharedFrame is a frame of deliveries, from which large bodies may be written to a socket after the relay is done with it.
type sharedFrame struct {
	bytes []byte
	// others counts the holders beside the relay, so the last release makes it negative.
	others atomic.Int32
}

// Keep implements broker.Keeper.
func (f *sharedFrame) Keep() (release func()) {
	f.others.Add(1)
	return f.release
}

func (f *sharedFrame) release() {
	if f.others.Add(-1) < 0 {
		buffers.Put(f.bytes)
	}
}
