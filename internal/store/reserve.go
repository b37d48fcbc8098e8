package store

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/segment"
)

const (
	reserveName = "reserve"
	// reserveSteps is in how many pieces the reserve is taken, so that a little free space is not missed.
	reserveSteps = 16
)

// reserve is a file that only holds disk space. It shrinks by what an urgent
// write needs and no more, which leaves nothing for publishers or other programs to take.
type reserve struct {
	dir  segment.FS
	size int64

	mu      sync.Mutex
	writers int
	whole   atomic.Bool
	short   atomic.Bool // the disk had no room for all of it
}

// Full reports whether the disk has run out, so that the store is using its reserve.
// Settlements are still stored. It clears by itself.
func (s *Store) Full() bool { return s.reserve.short.Load() }

// retryWrite runs a write, and again with more of the reserve for as long as the disk is too full for it.
func (r *reserve) retryWrite(size int64, write func() error) error {
	err := write()
	if !segment.IsFull(err) {
		return err
	}
	r.addWriter(1)
	defer r.addWriter(-1)
	size = max(size, 4096)
	for segment.IsFull(err) && r.release(size) {
		err = write()
		size *= 2
	}
	return err
}

func (r *reserve) addWriter(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writers += n
	r.whole.Store(false)
	r.short.Store(true)
}

// release shrinks the reserve by up to size bytes, and reports whether that freed anything.
func (r *reserve) release(size int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, err := r.dir.Open(reserveName)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }() // it holds no data
	have, err := f.Size()
	return err == nil && have > 0 && f.Truncate(max(have-size, 0)) == nil
}

// allocate grows the reserve as far as the disk allows.
func (r *reserve) allocate() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.whole.Load() || r.writers > 0 {
		return nil
	}
	f, err := r.dir.Open(reserveName)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = r.dir.Create(reserveName)
	}
	if err == nil {
		var have int64
		have, err = f.Size()
		for err == nil && have < r.size {
			have = min(have+r.size/reserveSteps+1, r.size)
			err = f.Allocate(have)
		}
		err = errors.Join(err, f.Close())
	}
	r.whole.Store(err == nil)
	r.short.Store(segment.IsFull(err))
	return err
}

// refill gives the reserve the first claim on space that has come back.
func (s *Store) refill() {
	err := s.reserve.allocate()
	if segment.IsFull(err) {
		var dropped bool
		dropped, err = s.logs[durableLog].DropFree()
		if dropped {
			err = errors.Join(err, s.reserve.allocate())
		}
	}
	if err != nil && !segment.IsFull(err) && !s.maintenance.reserveFailed.Swap(true) {
		s.opts.Logger.Warn("cannot hold disk space in reserve", "error", err)
	}
}
